from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from kineplan import InputError, kinetics, traffic
from kineplan.traffic import LinkWindows, Simulation, Tracker
from kineplan.traffic.tracking.ensemble import Ensemble
from kineplan.traffic.tracking.estimates import Estimate, unseen_given

HOUR = 3600.0
LINK = 14
INCIDENT = LinkWindows(
    np.array([LINK], np.int32), np.array([7 * HOUR]), np.array([8.5 * HOUR]), np.array([0.2])
)
MORNING = np.arange(6 * HOUR, 10.5 * HOUR, 60)


@pytest.fixture(scope="module")
def town():
    """SynthTown with 900 people, who leave evenly from 06:30 to 09:00 by three routes in turn."""
    scenario = traffic.synthtown(people=900)
    end_time = scenario.plans.end_time.copy()
    end_time[::3] = 6.5 * HOUR + 10 * np.arange(900)
    links = scenario.plans.legs.route_links.copy()
    links.reshape(900, -1)[:, 1:3] += (np.arange(900) % 3 - 1)[:, None].astype(np.int32)
    legs = replace(scenario.plans.legs, route_links=links)
    return replace(scenario, plans=replace(scenario.plans, end_time=end_time, legs=legs))


@pytest.fixture(scope="module")
def day(town):
    return traffic.simulate(town.with_incidents(INCIDENT), jitter=5, seed=77)


def follow(town, counts_at, times=MORNING, share=0.2):
    tracker = Tracker(town, share, members=16)
    estimates = []
    for time in times:
        tracker.observe(time, counts_at(time))
        estimates.append(tracker.estimate())
    return tracker, estimates


def error(estimates, day):
    truth = Ensemble([day])
    return np.sqrt(
        np.mean([(each.vehicles - truth.occupancy(each.time).vehicles) ** 2 for each in estimates])
    )


@pytest.fixture(scope="module")
def blind_error(town, day):
    return error(follow(town, lambda _: {}, MORNING[::5])[1], day)


def test_the_occupancy_is_what_a_paused_simulation_shows():
    city = traffic.grid(4, 400, capacity=150)
    ensemble = Ensemble([traffic.simulate(city, jitter=5)])
    running = Simulation(city, jitter=5)
    for time in range(7 * 3600, 9 * 3600, 397):
        running.advance(time)
        links = city.plans.legs.route_links[running.position[running.position >= 0]]
        assert (ensemble.occupancy(time).vehicles == np.bincount(links, minlength=48)).all()
    assert ensemble.occupancy(7.5 * HOUR).vehicles.sum() > 10


@pytest.mark.parametrize("law", [stats.binom(12, 0.4), stats.poisson(5), stats.nbinom(3, 0.3)])
def test_a_count_updates_the_law_as_bayes_rule_does(law):
    total = np.arange(300)
    posterior = law.pmf(total) * stats.binom.pmf(2, total, 0.25)
    posterior /= posterior.sum()
    mean, spread, seen = (np.full(20, each) for each in (law.mean(), law.var() / law.mean(), 2.0))
    estimate = Estimate(None, 0, seen, *unseen_given(mean, spread, seen, 0.25), *[None] * 3)
    assert estimate.vehicles[0] == pytest.approx(posterior @ total)
    assert estimate.at_most(total[:20]) == pytest.approx(posterior.cumsum()[:20], abs=1e-4)


def test_an_incident_is_found_and_its_queue_measured(town, day, blind_error):
    tracker, estimates = follow(town, traffic.sample_probes(day, 0.2).at)
    found, chance, going_on = tracker.incidents(0.5)
    assert found.link.tolist() == [LINK] and chance[0] > 0.95 and going_on[0] < 0.05
    assert found.start[0] == pytest.approx(7 * HOUR, abs=1500)
    assert found.end[0] == pytest.approx(8.5 * HOUR, abs=900)
    assert error(estimates, day) < 0.7 * blind_error
    rows = pd.concat([each.table.loc[[LINK]] for each in estimates[110:150]])  # From 07:50 to 08:30.
    queue = np.array([Ensemble([day]).occupancy(time).queued[LINK] for time in rows["time"]])
    assert rows["vehicles"].mean() == pytest.approx(queue.mean() + 6, rel=0.35)  # Six more are driving.
    assert rows["capacity_loss"].mean() == pytest.approx(0.8, abs=0.12)
    assert rows["delay_min_low"].mean() < 60 * queue.mean() / (0.2 * 410) < rows["delay_min_high"].mean()


def test_the_intervals_of_a_queue_hold_the_truth_nine_times_in_ten(town):
    """At 08:20 on each of 20 days. A 90% interval must miss on some, but on over four only 4% of the time."""
    held = []
    for seed in range(20):
        day = traffic.simulate(town.with_incidents(INCIDENT), jitter=5, seed=100 + seed)
        probes = traffic.sample_probes(day, 0.2, seed=seed)
        tracker = Tracker(town, 0.2, members=12)
        for time in MORNING[:141]:
            tracker.observe(time, probes.at(time))
        row = tracker.estimate().table.loc[LINK]
        queue = Ensemble([day]).occupancy(row["time"]).vehicles[LINK]
        assert row["vehicles_high"] < 2.5 * queue
        held.append(
            [
                row["vehicles_low"] <= queue <= row["vehicles_high"],
                row["capacity_loss_low"] <= 0.8 <= row["capacity_loss_high"],
                row["delay_min_low"] <= 60 * (queue - 6) / (0.2 * 410) <= row["delay_min_high"],
            ]
        )
    assert (np.sum(held, axis=0) >= 16).all()


@pytest.mark.parametrize("feed", ["one link", "every five minutes", "a silent hour", "fresh samples"])
def test_poor_feeds_still_help(town, day, blind_error, feed):
    probes = traffic.sample_probes(day, 0.3)
    truth = Ensemble([day])
    random = np.random.default_rng(0)
    counts_at = {
        "one link": lambda time: {"15": probes.at(time)[LINK]},
        "fresh samples": lambda time: random.binomial(truth.occupancy(time).vehicles.astype(int), 0.3),
        "a silent hour": lambda time: {} if 6.5 * HOUR < time < 7.5 * HOUR else probes.at(time),
    }.get(feed, probes.at)
    tracker, estimates = follow(town, counts_at, MORNING[:: 5 if feed == "every five minutes" else 1], 0.3)
    assert LINK in tracker.incidents(0.9)[0].link
    assert error(estimates, day) < 0.75 * blind_error


def test_a_quiet_day_has_no_incident_and_honest_intervals(town):
    day = traffic.simulate(town, jitter=5, seed=78)
    random = np.random.default_rng(0)
    tracker, estimates = follow(town, traffic.sample_probes(day, 0.2).at)
    truth = Ensemble([day])
    ranks = []
    for each in estimates:
        count = truth.occupancy(each.time).vehicles
        ranks += random.uniform(each.at_most(count - 1), each.at_most(count))[each.vehicles > 0.05].tolist()
    assert not len(tracker.incidents(0.5)[0].link)
    assert 0.85 < np.mean(abs(np.array(ranks) - 0.5) < 0.45) < 0.95


def test_a_known_loss_of_capacity_is_no_incident(town, day):
    tracker, estimates = follow(town.with_incidents(INCIDENT), traffic.sample_probes(day, 0.2).at)
    assert not len(tracker.incidents(0.5)[0].link)
    assert estimates[100].capacity_loss[0, LINK] == pytest.approx(0.8, abs=0.03)


def test_with_every_car_a_probe_the_estimate_is_the_truth(town, day):
    assert error(follow(town, traffic.sample_probes(day, 1).at, MORNING[30:180], 1.0)[1], day) < 0.1


def test_a_forecast_carries_the_queue_on_and_changes_nothing(town, day):
    probes = traffic.sample_probes(day, 0.2)
    asked, unasked = (follow(town, probes.at, MORNING[:120])[0] for _ in range(2))
    ahead = asked.forecast([20, 60])
    assert [each.time for each in ahead] == [MORNING[119] + 1200, MORNING[119] + 3600]
    row = ahead[0].table.loc[LINK]
    queue = Ensemble([day]).occupancy(ahead[0].time).vehicles[LINK]
    assert row["vehicles_low"] <= queue <= row["vehicles_high"] and row["vehicles"] > queue / 2 > 20
    assert ahead[0].capacity_loss[0, LINK] > ahead[1].capacity_loss[0, LINK] > 0.2
    for tracker in asked, unasked:
        tracker.observe(MORNING[120], probes.at(MORNING[120]))
    assert (asked.estimate().vehicles == unasked.estimate().vehicles).all()


def test_counts_that_no_plan_explains_are_taken_as_seen(town):
    tracker = Tracker(town, 0.1)
    for minute, count in enumerate([0, 500, 0, 3, 900, 900, 900, 0, 40]):
        tracker.observe(3 * HOUR + 60 * minute, {"19": count})
        assert count <= tracker.estimate().vehicles[18] < np.inf


@pytest.mark.parametrize(
    ("time", "counts", "message"),
    [
        (100, {}, "go forward"),
        (np.nan, {}, "go forward"),
        (200, {"x": 1}, "'x' is not in the network"),
        (200, {"3": -1}, "link 3 has -1, not a count"),
        (200, {"3": 0.5}, "not a count"),
        (200, [1, 2], "each of the 23 links"),
    ],
)
def test_bad_observations_are_refused(town, time, counts, message):
    tracker = Tracker(town, 0.1)
    tracker.observe(100, {})
    with pytest.raises(InputError, match=message):
        tracker.observe(time, counts)


def test_the_probe_share_is_estimated_in_spite_of_a_queue(town, day):
    result = traffic.track(town, replace(traffic.sample_probes(day, 0.3), share=None), until=7 * HOUR)
    assert result.tracker.share == pytest.approx(0.3, abs=0.04)


def test_the_kinetic_model_moves_people_as_the_plans_do(town):
    fitted = traffic.kinetic_model(town, step=300)
    mean = kinetics.simulate(fitted.model, until=8 * HOUR, runs=8, steps=1, seed=0).counts[:, -1].mean(axis=0)
    assert mean.sum() == 900
    assert mean[fitted.driving].sum() == pytest.approx(90, rel=0.2)  # Six cars a minute, for 15 minutes.
