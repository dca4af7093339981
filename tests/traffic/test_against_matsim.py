"""Our simulator, scores and plans, judged by real MATSim."""

import gzip
import re
from pathlib import Path

import numpy as np
import pytest

from kineplan import traffic
from kineplan.traffic.model.times import Times
from kineplan.traffic.scoring.utility import score_persons


def times_of(city, events):
    """When each activity began and ended, by MATSim's events."""
    act = dict(zip(city.population.ids, city.population.first, strict=False))
    times = Times.unknown(city.plans)
    with gzip.open(events, "rt") as lines:
        for line in lines:
            if found := re.search(r'time="(.*?)" type="act(start|end)" person="(.*?)"', line):
                act[found[3]] += found[2] == "start"
                times[found[2] == "end"][act[found[3]]] = float(found[1])
    origin = city.plans.legs.origin
    return times._replace(leg_departure=times.departure[origin], leg_arrival=times.arrival[origin + 1])


@pytest.mark.parametrize("name", ["equil", "chessboard", "berlin", "melun/config_simple.xml"])
def test_a_day_goes_as_in_matsim(shared, referee, name):
    config = shared / "data/matsim" / (name if name.endswith(".xml") else f"{name}/config.xml")
    verdict = referee(config)
    plans, events = (Path(verdict["out"], "matsim", f"output_{file}.xml.gz") for file in ("plans", "events"))
    city = traffic.load(config, plans=plans)
    day = traffic.simulate(city)
    assert day.mean_trip_min == pytest.approx(verdict["mean_trip_min"], rel=0.01)
    assert day.mean_score == pytest.approx(verdict["mean_score"], abs=0.3)
    scores = re.findall(r'<plan score="(.*?)"', gzip.decompress(plans.read_bytes()).decode())
    assert score_persons(city, city.plans.legs, times_of(city, events)) == pytest.approx(
        np.array(scores, float), abs=1e-6
    )


@pytest.mark.parametrize(
    ("name", "score", "minutes"),
    [("equil", 131.85, 27.1), ("chessboard", 104.33, 48.19), ("berlin", 135.0, 17.0)],
)
def test_matsim_confirms_the_punctual_plans(shared, referee, cli, tmp_path, name, score, minutes):
    config = shared / "data/matsim" / name / "config.xml"
    assert cli("plan", config, "--jitter", 0, "--out", tmp_path / "out").status == 0
    verdict = referee(config, "--plans", tmp_path / "out/output_plans.xml.gz")
    assert verdict["mean_score"] >= score
    assert verdict["mean_trip_min"] <= minutes
    assert verdict["stuck"] == 0


def test_berlin_off_schedule_beats_matsims_own_search(shared):
    """That gives 133.02 and 21.5 minutes."""
    result = traffic.plan(shared / "data/matsim/berlin", progress=False)
    assert result.expected.headline["mean_score"] >= 134.2
    assert result.expected.headline["mean_trip_min"] <= 19.0
    assert result.after.mean_score >= 135.0


def test_where_no_activity_is_scored_times_move_only_to_save_travel(shared):
    city = traffic.load(shared / "data/matsim/melun/config.xml")
    fixed = traffic.plan(city, epochs=2, max_shift=0)
    assert np.array_equal(fixed.plans.end_time, city.plans.end_time, equal_nan=True)
    assert np.array_equal(fixed.plans.duration, city.plans.duration, equal_nan=True)
    result = traffic.plan(city, epochs=2)
    assert result.changes.summary["median_shift_min"] < 2
    assert result.after.mean_trip_min < fixed.after.mean_trip_min
    assert result.after.mean_score > result.before.mean_score
