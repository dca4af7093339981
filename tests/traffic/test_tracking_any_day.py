"""The tracker on jammed days, and on days that differ from their plans."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from kineplan import InputError, traffic
from kineplan.traffic import LinkWindows, Tracker, formats
from kineplan.traffic.tracking import link_model
from kineplan.traffic.tracking.conditions import Conditions, day_under
from kineplan.traffic.tracking.ensemble import Ensemble

HOUR = 3600.0


def incident(link, start, end, factor):
    return LinkWindows(np.array([link], np.int32), *np.array([[start * HOUR], [end * HOUR], [factor]]))


def tracked(scenario, day, until, share=0.1, **options):
    """The tracker, and every ten minutes its estimate with the true vehicles."""
    tracker = Tracker(scenario, share, members=16, **options)
    truth = Ensemble([day])
    pairs = []
    for time, counts in traffic.sample_probes(day, share, seed=day.seed):
        if time > until * HOUR:
            break
        tracker.observe(time, counts)
        if time % 600 == 0:
            pairs.append((tracker.estimate(), truth.occupancy(time).vehicles))
    return tracker, pairs


def error(guesses_and_truths):
    return np.sqrt(np.mean([(guess - truth) ** 2 for guess, truth in guesses_and_truths]))


def test_an_incident_inside_a_jam_is_found_and_nobody_is_invented():
    town = traffic.synthtown()
    day = traffic.simulate(town.with_incidents(incident(14, 7 + 1 / 3, 9, 0.1)), jitter=5)
    tracker, pairs = tracked(town, day, 9)
    found = tracker.incidents().windows
    assert found.link.tolist() == [14] and found.value[0] == pytest.approx(0.1, abs=0.12)
    estimate, truth = pairs[-1]
    assert truth[[5, 14]].tolist() == [277, 1081]
    assert estimate.vehicles[[5, 14]] == pytest.approx([277, 1081], abs=90)
    assert max(estimate.vehicles.sum() for estimate, _ in pairs) < 2000 * 1.1


@pytest.mark.parametrize(("city", "jitter"), [("synthtown", 5), ("synthtown", 0), ("grid-4-1200-120", 5)])
def test_a_planned_jam_is_no_incident(city, jitter):
    city = traffic.load(city)
    day = traffic.simulate(city, jitter=jitter, seed=11)
    assert day.mean_trip_min > 10
    tracker, _ = tracked(city, day, 9.5)
    assert not len(tracker.incidents().probability)
    assert tracker.conditions.jitter == pytest.approx(jitter, abs=1.5)


@pytest.mark.parametrize("true", [Conditions(1.3, 0, 5), Conditions(0.7, 0, 5), Conditions(1, -15, 5)])
def test_the_conditions_of_the_day_are_learnt(true):
    city = traffic.grid(4, 1500, capacity=200)
    others = formats.select_persons(city, np.arange(round(1500 * true.demand)) % 1500)
    plans = replace(others.plans, end_time=others.plans.end_time + 60 * true.lateness)
    day = traffic.simulate(others, plans, jitter=true.jitter, seed=12)
    tracker, pairs = tracked(city, day, 9, share=0.2)
    assert tracker.conditions.demand == pytest.approx(true.demand, abs=0.08)
    assert tracker.conditions.lateness == pytest.approx(true.lateness, abs=3)
    assert not len(tracker.incidents().probability)
    planned = Ensemble([traffic.simulate(city)])
    ours = error((each.vehicles, truth) for each, truth in pairs)
    assert ours < error((each.probes / 0.2, truth) for each, truth in pairs)
    assert ours < error((planned.occupancy(each.time).vehicles, truth) for each, truth in pairs)


def test_smaller_roads_stand_for_more_people():
    more = traffic.simulate(traffic.synthtown(people=2600), jitter=5)
    scaled = Ensemble([day_under(traffic.synthtown(), Conditions(1.3, 0, 5), 0)], demand=1.3)
    for time in 7 * HOUR, 9 * HOUR:
        assert scaled.occupancy(time).vehicles == pytest.approx(
            Ensemble([more]).occupancy(time).vehicles, abs=25
        )


def test_the_intervals_widen_where_no_conditions_fit():
    """The people of another seed live and work elsewhere."""
    city, other = (traffic.grid(6, 700, capacity=60, seed=seed) for seed in (0, 1))
    misfits = []
    for truth in city, other:
        tracker, pairs = tracked(city, traffic.simulate(truth, jitter=5, seed=13), 8.5, share=0.3)
        misfits.append(tracker.misfit)
    assert misfits[0] < 0.1 < misfits[1]
    random = np.random.default_rng(0)
    ranks = [
        random.uniform(each.at_most(truth - 1), each.at_most(truth))[(truth > 0) | (each.vehicles >= 0.05)]
        for each, truth in pairs
    ]
    assert np.mean(abs(np.concatenate(ranks) - 0.5) < 0.45) > 0.83


def test_an_estimate_keeps_to_the_probes_on_its_link():
    """The plans have nobody on link 3, and over 600 cars on link 15."""
    tracker = Tracker("synthtown", 0.1, members=8)
    tracker.observe(8 * HOUR, {"3": 33, "15": 10})
    rows = tracker.estimate().table.loc[[2, 14]]
    assert (rows["vehicles_low"] < [330, 100]).all() and (rows["vehicles_high"] > [330, 100]).all()
    assert rows["vehicles"].tolist() == pytest.approx([330, 100], rel=0.3)


def test_detectors_find_an_incident_and_do_not_blame_the_links_after_it():
    town = traffic.synthtown()
    truth = Ensemble([traffic.simulate(town.with_incidents(incident(14, 7, 9, 0.2)), jitter=5, seed=14)])
    tracker = Tracker(town, members=16)
    links = np.array([0, 5, 14])
    for time in np.arange(5.5 * HOUR, 8 * HOUR, 300):
        volumes = np.bincount(truth.exits(links, np.full(3, time - 300), time)["link"], minlength=23)
        tracker.observe(time, volumes=dict(zip(("1", "6", "15"), volumes[links], strict=True)))
    found = tracker.incidents().windows
    assert found.link.tolist() == [14]
    assert (found.start[0], found.value[0]) == (
        pytest.approx(7 * HOUR, abs=600),
        pytest.approx(0.2, abs=0.08),
    )
    assert tracker.estimate().vehicles[14] == pytest.approx(truth.occupancy(time).vehicles[14], rel=0.1)


@pytest.mark.parametrize(("before", "count"), [(0, 2), (1, 1), (7, 4), (7, 12), (300, 290)])
def test_the_odds_of_an_incident_are_those_of_births_and_deaths(before, count):
    """The links of the two states differ only in how long a probe stays: 500 s, or 1,000 s."""
    factor = link_model.FACTORS[1]
    cars = before + 40.0
    step = np.zeros(1, link_model.STEP)
    for name, value in {"count": count, "last_count": before, "inflow": 1e-2, "inflow_shape": 20}.items():
        step[name] = value
    for name, value in {"stay": 500, "headway": 1000 * factor / (cars - 0.6), "onward": 1}.items():
        step[name] = value
    step["volume"] = np.nan
    states = np.zeros((1, *link_model.STATES))
    states[..., link_model.KEPT] = 1
    states[..., link_model.UNSEEN] = 40
    states[0, 0, 0, :2, link_model.CHANCE] = 0.5
    link_model.advance(states, step, 0.9, 0.0, 60.0)
    stayed = np.arange(before + 1)
    likelihoods = []
    for stay in 500, 1000:
        kept = np.exp(-60 / stay)
        born = 0.9 * 1e-2 * stay * (1 - kept)
        births = stats.nbinom.pmf(count - stayed, 20, 20 / (20 + born))
        likelihoods.append(stats.binom.pmf(stayed, before, kept) @ births)
    assert states[0, 0, 0, 1:, link_model.CHANCE].sum() == pytest.approx(
        likelihoods[1] / sum(likelihoods), abs=0.02
    )


@pytest.mark.parametrize(("drive", "seconds"), [(10, 60), (30, 60), (180, 60), (180, 10), (900, 120)])
def test_a_link_holds_its_inflow_times_the_stay(drive, seconds):
    """Little's law, whatever the number of stages."""
    step = np.zeros(1, link_model.STEP)
    for name, value in {"inflow": 0.05, "inflow_shape": 20, "drive": drive, "stay": drive + 20}.items():
        step[name] = value
    step["headway"] = 1e-6
    step["count"] = step["volume"] = np.nan
    states = np.zeros((1, *link_model.STATES))
    states[0, 0, 0, 0, link_model.CHANCE] = 1
    for start in range(0, 12 * (drive + 20), seconds):
        link_model.advance(states, step, 0.1, float(start), float(start + seconds))
    assert states[0, 0, 0, 0, link_model.BORN] == pytest.approx(0.1 * 0.05 * (drive + 20), rel=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"volumes": {"3": -1}}, "-1, not a volume"), ({"volumes": {"3": 5}, "interval": 0}, "not an interval")],
)
def test_bad_volumes_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Tracker(traffic.synthtown(people=5), members=1).observe(100, **options)


@pytest.mark.parametrize("seed", range(3))
def test_a_crowd_that_leaves_at_once_is_known_for_one(seed):
    """No line through nearby jitters leads to it."""
    town = traffic.synthtown(flow_factor=1.0)
    tracker, pairs = tracked(town, traffic.simulate(town, seed=seed), 6.5)
    assert tracker.conditions == (1, 0, 0)
    assert error((each.vehicles, truth) for each, truth in pairs[1:]) < 1
