"""The parts of MATSim's search, against closed forms and brute force."""

from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest

from kineplan import traffic
from kineplan.parallel import ONE_THREAD
from kineplan.traffic.coevolution import selectors
from kineplan.traffic.coevolution.mean_times import MeanTimes, mean_times
from kineplan.traffic.coevolution.mode_choice import ModeOptions, change_subtours, change_trips
from kineplan.traffic.coevolution.router import REQUEST, conditions_of, find_routes
from kineplan.traffic.coevolution.schedule import STRATEGIES, Schedule
from kineplan.traffic.coevolution.search import Coevolution
from kineplan.traffic.model.replanning import STANDARD, Annealing, Replanning, Strategy
from kineplan.traffic.routing.graph import road_graph
from kineplan.traffic.routing.many_routes import fastest_routes
from kineplan.traffic.routing.roads import roads_of

CAR, BIKE, WALK, PT, TAXI = range(5)
LETTERS = "cbwpt"


def with_search(city, *strategies, **settings):
    return replace(city, replanning=Replanning(tuple(Strategy(*each) for each in strategies), **settings))


def test_selectors_settle_at_the_logit_shares():
    random = np.random.default_rng(0)
    worth = np.repeat([[100], [np.nan], [100.5]], 2000, axis=1)
    selected = np.zeros(2000, int)
    for _ in range(600):
        selected = selectors.changed_plan(worth, selected, 2, random.random((2, 2000)))
    for slots in (selected, selectors.logit_plan(worth, 2, random.random(2000))):
        assert set(slots) == {0, 2}
        assert np.mean(slots == 2) == pytest.approx(1 / (1 + np.exp(-2 * 0.5)), abs=0.03)


def test_the_worst_plan_is_forgotten():
    city = with_search(traffic.synthtown(people=50), ("TimeAllocationMutator", 1), memory=2)
    search = Coevolution(city, 9)
    search.step()
    search.step()
    best_two = np.sort(search.memory.score, axis=0)[1:]
    day = search.step()
    assert np.array_equal(np.sort(search.memory.score, axis=0), np.sort([*best_two, day.score], axis=0))


@pytest.mark.parametrize(
    ("settings", "weights"), [({"learning_rate": 0.5}, [1, 1, 2]), ({"averaging": 0}, [0, 1, 1])]
)
def test_a_score_is_learnt_over_days(settings, weights):
    search = Coevolution(with_search(traffic.synthtown(people=9), ("BestScore", 1), **settings), 2)
    scores = [search.day.score]
    for amount in (3.0, 7.0):
        search.set_tolls(
            traffic.LinkWindows(np.array([19]), np.zeros(1), np.full(1, 1e5), np.full(1, amount))
        )
        scores.append(search.step().score)
    assert np.ptp(scores, axis=0) == pytest.approx(7)
    assert search.memory.score[0] == pytest.approx(np.average(scores, axis=0, weights=weights))


def test_a_new_constant_goes_into_the_remembered_scores():
    search = Coevolution(with_search(traffic.synthtown(people=9), ("BestScore", 1)), 2)
    (scoring,) = search.scenario.scoring
    search.set_scoring([replace(scoring, modes={"car": scoring.modes["car"]._replace(constant=-1)})])
    assert search.memory.score[0].copy() == pytest.approx(search.step().score)


def test_a_correction_decides_choices_and_is_no_part_of_the_score():
    city = with_search(traffic.synthtown(people=50), ("BestScore", 1e-9), ("TimeAllocationMutator", 1, "", 1))
    search = Coevolution(city, 2)
    tried = search.step()
    search.set_correction(np.full(50, 1000.0))
    assert np.array_equal(search.step().score, tried.score)


def test_path_sizes_divide_the_links_that_plans_share():
    search = Coevolution(with_search(traffic.synthtown(people=3), ("TimeAllocationMutator", 1)), 2)
    search.step()
    assert selectors.path_sizes(search.scenario, search.memory, np.array([0, 2]))[:2] == pytest.approx(0.5)


def test_the_schedule_follows_weights_subpopulations_and_annealing():
    strategies = (*STANDARD.strategies, Strategy("BestScore", 3, "vans"), Strategy("ReRoute", 1, "vans", 15))
    sigmoid = Annealing(start=0.6, end=0.0, shape=0.1, half_life=0.5)
    settings = replace(STANDARD, strategies=strategies, first_iteration=10, annealing=(sigmoid,))
    schedule = Schedule(settings, ("", "vans"), 100)
    rerouting = [schedule.terms(each).shares[:, STRATEGIES.index("ReRoute")] for each in (5, 40, 81)]
    assert np.array(rerouting) == pytest.approx(
        np.array([[0.3 / (1 + np.exp(-3.5)), 0.25], [0.15, 0], [0, 0]])
    )


def outcomes(places, modes, change=change_subtours, last=None, **rules):
    """All the plans that one change can give, over a grid of chances."""
    chances = np.array(list(product(np.arange(0.01, 1, 0.04), [0.1, 0.4, 0.6, 0.9], [0.5]))).T.copy()
    count = chances.shape[1]
    options = ModeOptions(
        first=np.arange(count + 1) * len(places),
        place=np.tile([ord(each) for each in places], count).astype(np.int32),
        listed=np.arange(5) != TAXI,
        chain_based=np.arange(5) <= BIKE,
        allowed=np.tile(np.arange(5) != TAXI, (count * len(places), 1)),
        from_any_mode=False,
        whole_day=False,
        single_trip_share=0.0,
    )._replace(**rules)
    mode = np.tile([*map(LETTERS.index, modes), 0], count).astype(np.int32)
    change(
        options, np.arange(count), chances, mode, np.empty(len(places), np.int32) if last is None else last
    )
    return {"".join(LETTERS[each] for each in row[:-1]) for row in mode.reshape(count, -1)}


def test_subtours_change_as_in_matsim():
    whole = {"bbbb", "wwww", "pppp"}
    assert outcomes("HWLWH", "cccc") == whole | {"cwwc", "cppc"}  # The bike is at home.
    assert outcomes("HWLWH", "wppw") == {"cccc", "bbbb", "pppp", "wwww"}  # So is the car.
    assert outcomes("HWHSH", "cctt") == {"bbtt", "wwtt", "pptt"}
    assert outcomes("HWH", "cw") == {"cw"}  # Its car does not come back.
    assert outcomes("HWS", "cc") == {"cc"}
    assert outcomes("HWS", "cc", whole_day=True) == {"bb", "ww", "pp"}
    assert outcomes("HWLWH", "cwwc", single_trip_share=1.0) == {"cpwc", "cwpc"}


def test_trips_change_all_at_once_or_one_at_a_time():
    assert outcomes("HWH", "cw", change_trips, False) == {"bb", "ww", "pp"}
    assert outcomes("HWH", "ct", change_trips, True) == {"bt", "wt", "pt", "ct"}
    assert "cw" in outcomes("HWH", "ct", change_trips, True, from_any_mode=True)


def test_the_router_sees_the_mean_time_of_each_bin():
    town = traffic.synthtown(people=100)
    one_route = town.network.capacity * np.isin(np.arange(23), [0, 5, 14, 19, 20, 21, 22])
    day = traffic.simulate(town := replace(town, network=replace(town.network, capacity=one_route)))
    left = day.left.reshape(100, -1)
    assert np.ptp(left[:, :2] // 900) == 0
    queued = np.mean(left[:, 2] - left[:, 0]) + 360
    requests = np.array([(hour * 3600, np.inf, 0, 0, 0, 19) for hour in (6, 12)], REQUEST)
    found = find_routes(
        roads_of(town, "car"), conditions_of(town, mean_times(day, 900)), requests, ONE_THREAD
    )
    assert found.seconds == pytest.approx([queued, 900], abs=1.5) and queued > 1300


@pytest.mark.parametrize("seed", range(12))
def test_routes_are_as_fast_as_the_planners_with_bans_dead_ends_and_one_way_streets(seed):
    random = np.random.default_rng(seed)
    city = traffic.grid(6, 30, seed=seed)
    grid = city.network
    links = len(grid.length)
    street = np.unique(np.sort([grid.from_node, grid.to_node], axis=0), axis=1, return_inverse=True)[
        1
    ].ravel()
    is_open = (random.random(links)[street] < 0.75) & (random.random(links) < 0.9)
    turns = np.argwhere(grid.to_node[:, None] == grid.from_node)
    network = replace(
        grid,
        length=random.uniform(50, 900, links),
        modes=np.where(is_open, grid.modes, ""),
        banned_turns=tuple(map(tuple, random.permutation(turns)[: 40 * (seed % 2)].tolist())),
    )
    ends = random.choice(np.flatnonzero(is_open), (300, 2))
    requests = np.array([(0, np.inf, 0, 0, *each) for each in ends], REQUEST)
    no_delay = MeanTimes(np.zeros(links, np.int32), np.zeros((1, 1), np.float32), 1 / 900)
    city = replace(city, network=network)
    found = find_routes(roads_of(city, "car"), conditions_of(city, no_delay), requests, ONE_THREAD)
    wanted = fastest_routes(network, *ends.T, graph=road_graph(network))
    assert np.array_equal(np.diff(found.first) > 0, np.isfinite(wanted.seconds))
    for number in np.flatnonzero(np.diff(found.first)):
        route = found.links[found.first[number] : found.first[number + 1]]
        assert (route[0], route[-1]) == tuple(ends[number])
        assert np.array_equal(network.to_node[route[:-1]], network.from_node[route[1:]])
        assert not set(pairwise(route.tolist())) & set(network.banned_turns)
        assert network.free_seconds[route[1:]].sum() == found.seconds[number] == wanted.seconds[number]


@pytest.mark.parametrize("minutes", [0, 20])
def test_no_departure_moves_more_than_allowed_though_durations_add_up(minutes):
    town = traffic.synthtown(people=60)
    before = traffic.simulate(town).departure
    search = Coevolution(with_search(town, ("TimeAllocationMutator", 1)), 10, max_shift=minutes)
    shifts = np.abs([search.step().departure - before for _ in range(10)]) / 60
    queue = 60 * 60 / 410
    assert 0.9 * minutes <= np.nanmax(shifts) <= minutes + queue * bool(minutes)
