"""`run` as users call it."""

import json
from dataclasses import replace

import matsim
import numpy as np
import pandas as pd
import pytest

from kineplan import InputError, traffic
from kineplan.traffic.coevolution.search import Coevolution
from kineplan.traffic.model.choices import trip_modes
from kineplan.traffic.model.replanning import Strategy


@pytest.fixture(scope="module")
def multimodal(shared):
    return traffic.load(shared / "data/matsim/pt-tutorial")


def test_a_town_with_mode_choice_ends_where_matsim_does(multimodal):
    """The figures are those of MATSim 12, with the config's strategies."""
    result = traffic.run(multimodal, progress=False)
    assert result.iterations == 50
    assert result.after.mean_score == pytest.approx(136.81, abs=0.5)
    assert result.summary["mode_shares"] == pytest.approx(
        {"car": 0.891, "pt": 0.066, "walk": 0.043}, abs=0.02
    )


def test_the_folder_is_matsims_and_it_carries_on_from_there(multimodal, referee, cli, tmp_path):
    out = tmp_path / "out"
    for _ in range(2):  # The second run replaces the first.
        done = cli("run", multimodal.original.config, "--iterations", 12, "--out", out)
        assert done.status == 0 and "Too short to settle" in done.out
    summary = json.loads((out / "summary.json").read_text())
    scores = pd.read_csv(out / "scorestats.csv", sep=";")
    assert scores["avg_executed"].iloc[-1] == pytest.approx(summary["mean_score"])
    assert (scores["avg_worst"] <= scores["avg_best"]).all() and len(scores) == 13
    modes = pd.read_csv(out / "modestats.csv", sep=";", index_col="iteration")
    assert modes.iloc[-1].to_dict() == pytest.approx(summary["mode_shares"])
    plans = [
        (person.get("id"), float(plan.get("score")))
        for person, plan in matsim.plan_reader(str(out / "output_plans.xml.gz"))
    ]
    assert pd.DataFrame(plans).groupby(0)[1].max().mean() == pytest.approx(scores["avg_best"].iloc[-1])
    assert traffic.simulate(out).mean_score == pytest.approx(summary["mean_score"])
    assert referee(out / "output_config.xml")["mean_score"] == pytest.approx(summary["mean_score"], abs=0.3)


def test_ctrl_c_and_resume_give_the_unbroken_run_on_any_threads(multimodal, tmp_path, monkeypatch):
    whole = traffic.run(multimodal, iterations=14, threads=2)
    advance = Coevolution.advance

    def interrupted(search):
        if search.iteration == 6:
            raise KeyboardInterrupt
        return advance(search)

    options = {"iterations": 14, "threads": 1, "checkpoint": tmp_path / "checkpoint.npz"}
    with monkeypatch.context() as patch, pytest.raises(traffic.Interrupted) as stop:
        patch.setattr(Coevolution, "advance", interrupted)
        traffic.run(multimodal, **options)
    assert stop.value.result.iterations == 6 and stop.value.result.summary["interrupted"]
    with pytest.raises(InputError, match="cut short"):
        traffic.run(multimodal, **options)
    with pytest.raises(InputError, match="other input files or options"):
        traffic.run(multimodal, **options, resume=True, seed=1)
    resumed = traffic.run(multimodal, **options, resume=True)
    assert resumed.rows == whole.rows
    assert resumed.plans.legs.route_attributes.tolist() == whole.plans.legs.route_attributes.tolist()


def test_an_unknown_strategy_stops_the_run_unless_it_is_left_out():
    town = traffic.synthtown(people=20)
    strategies = (*town.replanning.strategies, Strategy("DiscreteModeChoice", 0.1))
    town = replace(town, replanning=replace(town.replanning, strategies=strategies))
    with pytest.raises(InputError, match="--without DiscreteModeChoice"):
        traffic.run(town)
    with pytest.raises(InputError, match="no strategy 'Discrete'"):
        traffic.run(town, without="Discrete")
    result = traffic.run(town, iterations=3, without="discretemodechoice")
    assert result.scenario.notes == ("The search leaves out DiscreteModeChoice.",)
    assert result.rows == traffic.run(town, iterations=3, strategies="standard").rows


def test_each_subpopulation_keeps_to_its_strategies_and_each_person_to_her_vehicles(shared):
    city = traffic.load(shared / "data/matsim/siouxfalls")
    group = np.arange(len(city.population)) % 2
    people = replace(city.population, group=group, groups=("", "freight"))
    replanning = replace(
        city.replanning, strategies=(*city.replanning.strategies, Strategy("ReRoute", 1, "freight"))
    )
    city = replace(city, population=people, scoring=city.scoring * 2, replanning=replanning)
    result = traffic.run(city, iterations=6)
    freight = group[people.person] == 1
    given, found = (trip_modes(city, plans.legs) for plans in (city.plans, result.plans))
    assert (found == given)[freight].all() and ((found != "car") & (given == "car")).any()
    assert np.array_equal(result.plans.end_time[freight], city.plans.end_time[freight], equal_nan=True)
    no_car = np.array([each.get("carAvail") == "never" for each in people.person_details.attributes])
    assert no_car.any() and not (found == "car")[no_car[people.person]].any()


def test_it_says_whether_it_has_settled():
    town = traffic.synthtown(people=600)
    assert not traffic.run(town, iterations=60).settled
    assert traffic.run(town, iterations=300).settled


def test_those_who_do_not_comply_keep_their_plans():
    town = traffic.synthtown(people=200)
    moved = traffic.run(town, iterations=60, compliance=0.25).plans.end_time != town.plans.end_time
    assert 30 < moved[town.population.first[:-1]].sum() <= 50
