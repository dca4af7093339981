import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from kineplan import InputError, report, traffic
from kineplan.traffic import Controller, LinkWindows, Simulation
from kineplan.traffic.steering.replanning import Replanner, Situation
from kineplan.traffic.steering.true_day import TrueDay
from kineplan.traffic.tracking.probe_sampling import choose_probes

HOUR = 3600.0


def planned(scenario):
    return replace(scenario, plans=traffic.plan(scenario, epochs=4).plans)


def closure(scenario, links, factor=0.1):
    """Of the busiest of `links`, for two hours from when a fifth of the morning's cars have left."""
    link = links[np.bincount(scenario.plans.legs.route_links, minlength=max(links) + 1)[links].argmax()]
    start = np.quantile(scenario.plans.end_time[scenario.population.first[:-1]], [0.2]).round()
    return LinkWindows(np.array([link], np.int32), start, start + 2 * HOUR, np.array([factor]))


@pytest.fixture(scope="module")
def town():
    return planned(traffic.synthtown())


@pytest.fixture(scope="module")
def city():
    return planned(traffic.grid(6, 1500))


@pytest.fixture(scope="module")
def steered(town):
    return traffic.steer(town, closure(town, range(10, 19)), seed=3)


def same(day, other):
    return np.array_equal(day.arrival, other.arrival, equal_nan=True) and np.array_equal(day.left, other.left)


def test_the_closed_loop_wins_most_of_what_full_knowledge_does(steered):
    open_loop, closed, full, quiet = (row["mean_score"] for row in steered.figures().values())
    assert full - open_loop > 0.7 * (quiet - open_loop) > 1
    assert closed - open_loop > 0.6 * (full - open_loop)
    row = steered.detections.iloc[0]
    assert row["start"] < row["noticed"] < row["start"] + 1200
    assert "Noticed" in report.page(steered).html()


def test_an_incident_with_no_way_round_does_not_make_everyone_late(town):
    """Those who are held back for less capacity than there is leave the bottleneck idle."""
    only_road = LinkWindows(
        np.array([0], np.int32), np.array([7.5 * HOUR]), np.array([9.2 * HOUR]), np.array([0.063])
    )
    result = traffic.steer(town, only_road, seed=2)
    open_loop, closed, full, _ = (row["mean_score"] for row in result.figures().values())
    assert closed - open_loop > 0.4 * (full - open_loop) > 0.1


def test_nobody_is_advised_on_quiet_days(town):
    """A false alarm on one day in twenty makes two in five days unlikely (2%)."""
    results = [traffic.steer(town, seed=seed) for seed in range(5)]
    assert sum(same(each.closed_loop, each.open_loop) and not each.noticed for each in results) >= 4
    assert all(same(each.full_knowledge, each.open_loop) for each in results)


def test_only_followers_change_their_plans(town):
    incident = closure(town, range(10, 19))
    nobody, half = (traffic.steer(town, incident, compliance=share, seed=3) for share in (0, 0.5))
    assert same(nobody.closed_loop, nobody.open_loop) and same(nobody.full_knowledge, nobody.open_loop)
    follows = np.random.default_rng([3, 0]).permutation(2000) < 1000
    rerouted = half.closed_loop.leg_person[town.plans.legs.rerouted(half.closed_loop.plans.legs)]
    assert len(rerouted) > 20 and follows[rerouted].all()


def test_the_controller_needs_nothing_but_counts(town, steered):
    """Fed by hand, a controller that never met the incidents gives the same day."""
    controller = Controller(town, 0.1, seed=3 + 2**40)
    probes = choose_probes(2000, 0.1, 3)
    day = TrueDay(town, steered.incidents, jitter=5, seed=3)
    for now in np.arange(np.nanmin(steered.open_loop.departure) // 60 * 60, 12 * HOUR, 60):
        day.simulation.advance(now)
        controller.observe(now, dict(zip(town.network.link_ids, day.count(probes), strict=True)))
        if advice := controller.advise():
            day.follow(advice)
    assert np.array_equal(day.simulation.finish().arrival[1::3], steered.closed_loop.arrival[1::3])


def test_advice_leaves_the_past_alone(city):
    # At any moment only a car or two are on the way to one link, so six links close.
    closures = [closure(city, range(first, first + 20), 0.0) for first in range(0, 120, 20)]
    incident = LinkWindows(*map(np.concatenate, zip(*closures, strict=True)))
    now = incident.start[0] + 600
    day = TrueDay(city, incident, jitter=5, seed=1)
    day.simulation.advance(now)
    at = day.simulation.position
    leg = day.simulation.leg
    gone = day.simulation.departure
    before = TrueDay(city, incident, jitter=5, seed=1).simulation.finish()
    oracle = Replanner(city, np.ones(1500, bool), jitter=5, seed=1)
    advice = oracle.advise(now, day.situation(now))
    day.follow(advice)
    after = day.simulation.finish()
    assert not len(advice.legs.rerouted(after.plans.legs))  # With full knowledge, no advice comes too late.
    for each in before, oracle.predicted_day:
        assert np.array_equal(np.sort(each.left[each.left < now]), np.sort(after.left[after.left < now]))
    assert np.array_equal(np.where(after.departure < now, after.departure, np.nan), gone, equal_nan=True)
    assert np.isin(leg[at >= 0], city.plans.legs.rerouted(advice.legs)).any()  # Some turn off on the way.
    for changed in city.plans.legs.rerouted(advice.legs):
        route = advice.legs.route(changed)
        old = city.plans.legs.route(changed)
        assert (city.network.to_node[route[:-1]] == city.network.from_node[route[1:]]).all()
        assert (route[[0, -1]] == old[[0, -1]]).all()
    assert after.mean_score > before.mean_score and after.unfinished_trips == 0


def test_revising_on_the_way_gives_the_day_that_the_final_plans_give(city):
    """Without noise, or departures moved into the past, a day cannot tell when it learnt its plans."""
    incident = closure(city, range(120))
    day = TrueDay(city, incident, jitter=0, seed=2)
    oracle = Replanner(city, np.ones(1500, bool), jitter=0, seed=2)
    for now in incident.start[0] + np.arange(0, 3 * HOUR, 900):
        day.simulation.advance(now)
        day.follow(oracle.advise(now, day.situation(now)) or day.simulation.plans)
    revised = day.simulation.finish()
    assert len(city.plans.legs.rerouted(revised.plans.legs)) > 10
    assert same(revised, Simulation(revised.scenario, revised.plans, seed=2).finish())


def test_a_route_that_comes_too_late_is_not_taken():
    town = traffic.synthtown(people=2)
    town = replace(town, plans=replace(town.plans, end_time=town.plans.end_time + np.eye(6)[3] * 600))
    day = TrueDay(town, LinkWindows(), jitter=0, seed=0)
    routes = town.plans.legs.route_links.copy()
    routes.reshape(2, -1)[:, 1:3] = 1, 10
    day.simulation.advance(6 * HOUR + 60)
    day.follow(
        replace(
            town.plans, legs=replace(town.plans.legs, route_links=routes), end_time=town.plans.end_time - HOUR
        )
    )
    done = day.simulation.finish()
    assert [done.plans.legs.route(leg)[1] for leg in (0, 2)] == [5, 1]
    assert done.departure[[0, 3]].tolist() == [6 * HOUR, 6 * HOUR + 60]


@pytest.mark.parametrize("option", [{"probe_share": 0}, {"compliance": 2}, {"every": 0.5}, {"jitter": -1}])
def test_bad_options_are_refused(option):
    with pytest.raises(InputError, match=next(iter(option)).replace("_", " ")):
        traffic.steer("synthtown", **option)


def test_the_command(cli, tmp_path):
    (file := tmp_path / "incidents.csv").write_text("link,start,end,capacity_factor\n15,07:00,09:00,0\n")
    done = cli("steer", "--incidents", file, "--epochs", 3, "--out", tmp_path)
    assert done.status == 0, done.err
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["mean_score"] == summary["closed_loop"]["mean_score"] > summary["open_loop"]["mean_score"]
    assert summary["full_knowledge"]["mean_trip_min"] < summary["open_loop"]["mean_trip_min"]
    assert pd.read_csv(tmp_path / "output_incidents.csv").iloc[0, :4].tolist() == [
        15,
        "07:00:00",
        "09:00:00",
        0,
    ]
    assert {"report.html", "output_plans.xml.gz", "output_trips.csv.gz"} < {
        f.name for f in tmp_path.iterdir()
    }


def test_a_receding_end_does_not_put_departures_off_for_ever(town):
    """The only road out is always believed shut for ten minutes more."""
    advisor = Replanner(town, np.arange(2000) % 10 == 0, jitter=5, seed=0)
    for now in np.arange(6 * HOUR, 10 * HOUR, 300):
        shut = LinkWindows(np.zeros(1, np.int32), np.array([now - 60]), np.array([now + 600]), np.zeros(1))
        advisor.advise(now, Situation(shut))
    assert 0 < np.nanmax(advisor.plans.end_time - town.plans.end_time) <= 600


def test_a_road_that_never_reopens(town):
    result = traffic.steer(town, closure(town, range(10, 19), 0.0)._replace(end=np.array([np.inf])))
    assert result.closed_loop.unfinished_trips < result.open_loop.unfinished_trips / 2


def test_no_alarm_is_raised_in_the_evening_for_an_incident_of_the_morning(town):
    incident = closure(town, range(10, 19))
    for seed in range(3):
        noticed = traffic.steer(town, incident, seed=seed).noticed
        assert int(incident.link[0]) in noticed
        assert max(noticed.values()) < incident.end[0] + 2 * HOUR
