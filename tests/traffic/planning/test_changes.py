"""Nobody is sacrificed, and the result says what it asks of people."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kineplan import traffic
from kineplan.traffic.builtin import bottleneck
from kineplan.traffic.model.parameters import Settings


def mean_scores(city, plans):
    return np.mean([traffic.simulate(city, plans, jitter=5, seed=seed).score for seed in range(30)], axis=0)


def test_max_loss_holds_on_other_days_and_keeps_most_of_the_gain():
    """Those who are first at a bottleneck have no queue, so the best for all is worse for them."""
    city = bottleneck(600, 200)
    city = replace(city, plans=replace(city.plans, end_time=np.repeat(8 * 3600.0 + 6 * np.arange(600), 2)))
    given = mean_scores(city, city.plans)
    unlimited, limited = (
        mean_scores(city, traffic.plan(city, max_loss=limit).plans) - given for limit in (np.inf, 1)
    )
    assert np.sum(unlimited < -1) >= 30
    excess = [np.maximum(0, -gain - 1).sum() for gain in (unlimited, limited)]
    assert excess[1] < 0.1 * excess[0]
    assert limited.mean() > 0.9 * unlimited.mean()


@settings(max_examples=10)
@given(st.integers(0, 999), st.integers(15, 19), st.sampled_from([0.5, 1]))
def test_no_trip_that_finished_is_left_unfinished(seed, last_hour, compliance):
    city = replace(traffic.grid(4, 200, capacity=20, seed=seed), settings=Settings(end_time=last_hour * 3600))
    result = traffic.plan(city, epochs=4, compliance=compliance, seed=seed)
    assert not (np.isnan(result.after.trip_seconds) & ~np.isnan(result.before.trip_seconds)).any()


def test_the_expected_score_is_that_of_noisy_days():
    result = traffic.plan("grid-6-800-40", epochs=5)
    assert result.summary["expected"]["mean_score"] == pytest.approx(
        mean_scores(result.scenario, result.plans).mean(), abs=0.06
    )
    assert result.summary["mean_score"] == result.after.mean_score > result.summary["expected"]["mean_score"]
    punctual = traffic.plan("grid-6-800-40", epochs=5, jitter=0)
    assert punctual.summary["expected"] == punctual.after.headline
    assert punctual.after.mean_score > result.after.mean_score
    assert punctual.off_schedule.mean_score < result.off_schedule.mean_score


def test_gains_are_divided_into_travel_and_timing():
    alone = traffic.plan(traffic.synthtown(people=1), jitter=0).changes.summary
    assert (alone["travel_gain"], alone["rerouted_trips"]) == (pytest.approx(0, abs=1e-9), 0)
    assert alone["timing_gain"] == pytest.approx(alone["mean_gain"])
    assert alone["mean_gain"] > 1
    by_routes = traffic.plan(max_shift=0, epochs=3).changes.summary
    assert (by_routes["timing_gain"], by_routes["largest_shift_min"]) == (0, 0)
    assert by_routes["travel_gain"] > 10


def test_the_command_says_what_changes_and_the_table_has_each_persons(cli, tmp_path):
    run = cli("plan", "--epochs", 3, "--jitter", 0, "--out", tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    city = traffic.synthtown()
    before, after = (
        traffic.simulate(city),
        traffic.simulate(traffic.load(plans=tmp_path / "output_plans.xml.gz")),
    )
    shifts = (after.trips.dep_time - before.trips.dep_time).to_numpy().reshape(-1, 2) / 60
    persons = pd.read_csv(tmp_path / "output_persons.csv.gz", sep=";")
    assert persons.gain.to_numpy() == pytest.approx(after.score - before.score, abs=0.01)
    assert abs(persons.shift_min.to_numpy()) == pytest.approx(abs(shifts).max(axis=1), abs=0.01)
    assert summary["changes"]["median_shift_min"] == pytest.approx(np.median(abs(shifts)))
    assert summary["changes"]["rerouted_trips"] == 2000 - after.links.vol_car[5]
    assert f"median of {np.median(abs(shifts)):.1f} minutes" in run.out
    assert f"to {after.mean_score:.2f}, and the mean trip" in run.out
    assert "What is asked of people" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_departures_that_a_jam_pushes_beyond_max_shift_are_said():
    city = traffic.grid(4, 600, capacity=8)
    result = traffic.plan(city, max_shift=30, compliance=0.5, epochs=3)
    overdue = np.nansum(result.after.departure - result.before.departure > 31 * 60)
    assert result.summary["changes"]["overdue_departures"] >= overdue > 0
    assert "beyond the largest shift" in str(result)
