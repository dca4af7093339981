from dataclasses import replace

import numpy as np
import pytest

from kineplan.errors import TooLargeError
from kineplan.kinetics import simulate
from kineplan.traffic.builtin import grid, synthtown
from kineplan.traffic.model.windows import LinkWindows
from kineplan.traffic.simulation.simulator import Simulation
from kineplan.traffic.tokens import fitted_network, token_network


@pytest.fixture(scope="module")
def town():
    return token_network(synthtown())


def test_synthtown_has_nine_routes_and_the_papers_five_kinds_of_event(town):
    assert [trip.routes for trip in town.trips] == [
        [(0, r, r + 9, 19) for r in range(1, 10)],
        [(19, 20, 21, 22, 0)],
    ]
    token = "token 1_1_5"
    vehicle = "trip 1_1_5 on link 15"
    assert {
        f"cohort 1 at activity 1 (h) + {token} -> trip 1_1_5 on link 6",
        f"0 -> {token}",
        f"{token} -> 0",
        f"{token} + {vehicle} -> {vehicle}",
        f"{token} + {vehicle} -> token 1_1_6 + {vehicle}",
    } <= set(town.model.reactions)
    assert town.model.control_species == {name for name in town.model.species if name.startswith("token")}


def test_vehicles_are_conserved_and_a_jam_drains_at_capacity(town):
    result = simulate(town.model, times=[7 * 3600, 8 * 3600], runs=64, seed=1)
    people = [name not in town.model.control_species for name in town.model.species]
    assert (result.counts[:, :, people].sum(axis=2) == 2000).all()
    queue = result.counts[:, :, np.isin(town.link, [5, 14])].sum(axis=2).mean(axis=0)
    assert queue[0] - queue[1] == pytest.approx(410, abs=12)


def test_a_closed_link_lets_nobody_pass():
    closure = LinkWindows(np.array([14], np.int32), np.array([0.0]), np.array([8 * 3600.0]), np.array([0.0]))
    network = token_network(replace(synthtown(people=100), capacity_factors=closure), routes=1)
    at_work = simulate(network.model, times=[8 * 3600, 10 * 3600], seed=1)["cohort 1 at activity 2 (w)"]
    assert at_work[0, 0] == 0 < 80 < at_work[0, 1]


def test_the_reward_follows_the_working_hours(town):
    hours = 3600 * np.array([6, 8, 12, 17.5, 19])
    home, work, road = (
        3600 * town.reward[name](hours)
        for name in ("cohort 1 at activity 1 (h)", "cohort 1 at activity 2 (w)", "trip 1_1_5 on link 6")
    )
    np.testing.assert_allclose(
        [home, work, road], [[6, 6, -12, 6, 6], [0, 6, 6, 6, 0], [-6, -6, -24, -6, -6]]
    )


def test_plans_carry_the_rates_into_the_queue_simulator(town):
    plans = town.plans()
    day = Simulation(town.scenario, plans).finish()
    shares = np.bincount([plans.legs.route(leg)[1] - 1 for leg in town.trips[0].legs]) / 2000
    assert shares == pytest.approx(town.outcome().route_shares[0], abs=0.01)
    assert np.median(day.departure[::3]) == pytest.approx(6.13 * 3600, abs=200)
    assert not np.isnan(day.trip_seconds).any()


def test_any_small_scenario_can_be_optimised():
    network = token_network(grid(3, 2), routes=3, step=3600)
    policy = network.optimize(epochs=6, runs=32, steps=48, seed=1)
    assert len(network.trips) == 6
    assert policy.reward > policy.rewards[0]
    assert not np.isnan(Simulation(network.scenario, network.plans(policy.model)).finish().trip_seconds).any()


def test_many_destinations_are_refused():
    with pytest.raises(TooLargeError, match="too many different trips"):
        token_network(grid(5, 500))


def on_link(day, link, times):
    """How many cars are on a link at each time, from the simulator's own record."""
    at = np.flatnonzero(day.plans.legs.route_links == link)
    return ((day.left[at - 1, None] <= times) & (times < day.left[at, None])).sum(axis=0)


@pytest.mark.parametrize("stages", [1, 3])
def test_fitted_rates_reproduce_the_day(stages):
    day = Simulation(synthtown(), jitter=20).finish()
    times = 3600 * np.arange(6.5, 12, 0.5)
    network = fitted_network(day, step=300, stages=stages)
    mean = simulate(network.model, times=times, runs=32, seed=1).moments.mean
    queue = mean[:, network.driving & (network.link == 14)].sum(axis=1)
    assert queue == pytest.approx(on_link(day, 14, times), abs=60)
    assert mean.sum(axis=1) == pytest.approx(2000)


def test_a_fitted_rate_is_events_over_exposure():
    day = Simulation(synthtown(people=1)).finish()
    table = fitted_network([day, day], step=3600).table().set_index(["from", "time"])["rate"]
    assert table["stage 1 of link 6", 6 * 3600] == pytest.approx(1 / 360)
    assert table["at link 20", 14 * 3600] == pytest.approx(1 / (day.departure[1] - 14 * 3600))
