"""Benefits in money, winners and losers, and margins."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from kineplan import InputError, report, traffic
from kineplan.traffic.base.arrays import objects
from kineplan.traffic.model.attributes import Attributes


@pytest.fixture(scope="module")
def town():
    city = traffic.synthtown(people=100, flow_factor=0.05)
    attributes = objects(
        Attributes([("age", "x", str(person)), ("sex", "x", "fm"[person % 2])]) for person in range(100)
    )
    people = replace(
        city.population, person_details=replace(city.population.person_details, attributes=attributes)
    )
    return replace(city, population=people, scoring=(replace(city.scoring[0], utility_of_money=0.5),))


def test_a_toll_that_nobody_dodges_is_a_pure_transfer(town, tmp_path):
    tolled = replace(
        town, tolls=traffic.LinkWindows(np.array([19]), np.zeros(1), np.full(1, 1e6), np.full(1, 3.0))
    )
    result = traffic.diff({"free": town, "tolled": tolled}, epochs=0, jitter=5)
    changes = result.changes("tolled")
    assert [changes[name].mean for name in ("user_benefit", "revenue", "net_benefit")] == pytest.approx(
        [-300, 300, 0], abs=1e-6
    )
    by_age = result.appraisal("tolled").groups("Age")
    assert by_age["value"].tolist() == ["0 to 19", "20 to 39", "40 to 59", "60 to 79", "80 to 99"]
    assert by_age[["persons", "benefit", "winners", "losers"]].to_numpy() == pytest.approx(
        np.tile([20, -3, 0, 1], (5, 1))
    )
    report.write(result, tmp_path)
    assert pd.read_csv(tmp_path / "diff_groups.csv")["attribute"].dropna().unique().tolist() == ["age", "sex"]
    assert json.loads((tmp_path / "summary.json").read_text())["cases"]["tolled"]["change"]["revenue"] == 300
    assert traffic.diff({"tolled": tolled, "free": town}, epochs=0).changes("free")["revenue"].mean == -300
    with pytest.raises(InputError, match=r"no attribute 'income'. They have 'age', 'sex'"):
        traffic.diff({"free": town, "tolled": tolled}, by="income")


def test_fares_are_revenue_and_dear_cars_shift_trips_to_transit(shared):
    city = traffic.load(shared / "data/matsim/pt-tutorial")
    dear = traffic.edit(city, mode_costs={"pt": {"per_day": 2}})
    as_given = traffic.diff({"a": city, "b": dear}, epochs=0, seeds=1).changes("b")
    assert (
        as_given["revenue"].mean == pytest.approx(-as_given["user_benefit"].mean)
        and as_given["revenue"].mean > 0
    )
    dear = traffic.edit(city, mode_costs={"car": {"per_day": 20}})
    result = traffic.diff({"a": traffic.Case(city, "user"), "b": traffic.Case(dear, "user")}, epochs=40)
    assert result.changes("b")["share_pt"].mean > result.changes("b")["share_pt"].margin
    assert result.mode_shift.iloc[0][["from", "to"]].tolist() == ["car", "pt"]
    assert "per_day was 0 and is now 20" in report.page(result).html()


@pytest.mark.parametrize("remove_stuck", [False, True])
def test_unfinished_trips_never_make_a_case_look_better(street, remove_stuck):
    """The street closes, and the trips that it no longer finishes are the long ones at the queue's tail."""
    wide = street(np.full(60, 3600.0), [3600, 400, 3600], end_time=7000, remove_stuck=remove_stuck)
    narrow = wide.with_incidents(
        traffic.LinkWindows(np.array([1]), np.full(1, 3700.0), np.full(1, 1e6), np.zeros(1))
    )
    assert traffic.simulate(narrow).mean_trip_min < traffic.simulate(wide).mean_trip_min
    result = traffic.diff({"wide": wide, "narrow": narrow}, epochs=0, seeds=1)
    changes = result.changes("narrow")
    assert changes["unfinished_trips"].mean > 0
    assert changes["mean_trip_min"].mean > 0 and changes["trip_hours"].mean > 0 > changes["user_benefit"].mean
    assert "Each unfinished trip counts" in str(result)


def test_seeds_are_added_until_the_margin_is_met(town):
    cases = {"a": town, "b": traffic.Case(town, seed_offset=500)}
    met = traffic.diff(cases, epochs=0, jitter=10, margin=0.3, max_seeds=200, threads=2)
    seeds = len(met.seeds)
    assert met.margin_met and met.changes("b")["mean_trip_min"].margin <= 0.3 and 4 < seeds < 200
    short = traffic.diff(cases, epochs=0, jitter=10, margin=0.3, max_seeds=seeds - 1, threads=1)
    assert short.summary["margin_met"] is False and "was not met" in str(short)
    assert short.runs["mean_score"][: seeds - 1].tolist() == met.runs["mean_score"][: seeds - 1].tolist()


def test_the_rules_of_plan_are_passed_on(town):
    rules = {"epochs": 2, "max_shift": 15, "free_times": True, "max_loss": 0.5}
    result = traffic.diff({"a": town, "b": traffic.Case(town, compliance=0.5)}, seeds=1, **rules)
    assert result.means("a")["mean_score"].mean == traffic.plan(town, **rules).after.mean_score


def test_the_endings_of_a_search_agree_with_its_last_day():
    city = traffic.grid(4, 400, capacity=40)
    cases = {"a": traffic.Case(city, "user"), "b": traffic.Case(city, "user")}
    result = traffic.diff(cases, epochs=100, seeds=4, threads=1)
    last_days = [traffic.run(city, iterations=100, seed=seed, threads=1).after for seed in range(4)]
    assert result.days["a"].mean_score == last_days[0].mean_score
    assert result.means("a")["mean_trip_min"].mean == pytest.approx(
        np.mean([day.mean_trip_min for day in last_days]), rel=0.1
    )
    assert result.changes("b")["mean_trip_min"] == (0, 0)
