"""What a config says of MATSim's search, and the choices that follow from it."""

from dataclasses import replace
from math import inf

import numpy as np
import pytest

from kineplan import traffic
from kineplan.traffic.formats import write_plans, write_scenario
from kineplan.traffic.model.choices import may_change_modes, may_move_times, mode_rules, places, trip_modes
from kineplan.traffic.model.replanning import STANDARD, Annealing, Strategy
from kineplan.traffic.routing.trips import possible, trips_by_mode

BOB = """<person id="bob">
<attributes><attribute name="carAvail" class="x">never</attribute></attributes><plan>
<activity type="home" link="ab" x="0" y="0" end_time="08:00:00"/><leg mode="walk"/>
<activity type="work" link="cd" x="0" y="900" end_time="12:00:00"/><leg mode="walk"/>
<activity type="work" link="ab" x="0" y="830" end_time="15:00:00"/><leg mode="walk"/>
<activity type="home" link="ab" x="0" y="0"/></plan></person></population>"""


def strategy(town, name, weight=0.1, **more):
    return town.params("strategysettings", strategyName=name, weight=weight, **more)


def test_the_old_flat_style_and_parameter_sets_are_read(town):
    flat = {"Module_1": "bestscore", "ModuleProbability_1": 0.9, "Module_2": "ChangeLegMode"}
    town.set("strategy", **flat, ModuleProbability_2=0.1, ModuleDisableAfterIteration_2=7)
    town.set("replanning", strategy(town, "Own", subpopulation="vans"), maxAgentPlanMemorySize=3)
    town.set("changeLegMode", modes="walk, car")
    read = town.read()
    assert read.replanning.strategies == (
        Strategy("BestScore", 0.9),
        Strategy("ChangeTripMode", 0.1, "", 7),
        Strategy("Own", 0.1, "vans"),
    )
    assert (read.replanning.memory, read.replanning.innovation, read.replanning.beta) == (3, inf, 1)
    assert mode_rules(read).modes == ("walk", "car")


def test_a_wrong_value_is_kept_for_the_search_to_tell(town):
    read = town.set("replanning", strategy(town, "ReRoute", "0,1")).read()
    assert "weight '0,1' must be a number" in read.replanning.faults


def test_subpopulations_that_only_strategies_name_keep_their_times_and_modes(town):
    town.edit("plans", "</population>", BOB)
    assert may_move_times(town.read()).all()
    group = '<object id="ann"><attribute name="subpopulation" class="x">vans</attribute></object>'
    town.write("groups", f"<objectAttributes>{group}</objectAttributes>")
    town.set("plans", inputPersonAttributesFile="groups.xml")
    vans = strategy(town, "ReRoute", subpopulation="vans")
    town.set("replanning", vans, strategy(town, "TimeAllocationMutator"))
    assert may_move_times(town.read()).tolist() == [False, True]
    assert may_change_modes(town.read()).tolist() == [True, True]
    town.set("replanning", strategy(town, "SubtourModeChoice"))
    assert may_change_modes(town.read()).tolist() == [False, True]


def test_modes_on_offer_and_places(town):
    town.edit("plans", "</population>", BOB)
    town.set("subtourModeChoice", modes="car,drt,bike,walk", considerCarAvailability="true")
    rules = mode_rules(town.read())
    assert (rules.modes, rules.chain_based) == (("car", "bike", "walk"), ("car", "bike"))
    assert rules.available.tolist() == [[True, True, True], [False, True, True]]
    assert places(town.read()).tolist() == [0, 1, 2, 3, 2, 2]
    assert places(town.set("subtourModeChoice", coordDistance=100).read()).tolist() == [0, 1, 2, 3, 3, 2]


def test_a_changed_search_is_exported(town, tmp_path):
    write_scenario(traffic.synthtown(), tmp_path / "built")
    assert replace(traffic.load(tmp_path / "built").replanning, last_iteration=None) == STANDARD
    read = town.read()
    changed = replace(
        read.replanning,
        strategies=(Strategy("BestScore", 1.0), Strategy("ReRoute", 0.5, "", 9)),
        annealing=(Annealing(start=0.5),),
        last_iteration=12,
        subtours=read.replanning.subtours._replace(chain_based=()),
    )
    write_scenario(replace(read, replanning=changed), tmp_path / "changed")
    assert traffic.load(tmp_path / "changed").replanning == changed


@pytest.mark.parametrize("mode", ["car", "bike", "pt", "walk"])
def test_a_new_trip_is_the_one_that_reading_would_fill_in(town, mode):
    before = town.edit("plans", "</population>", BOB).read()
    text = (town.folder / "plans.xml").read_text()
    wanted = town.write("plans", text.replace('"walk"', f'"{mode}"').replace('"car"', f'"{mode}"')).read()
    origins = before.population.trips[0][::-1]
    legs = before.plans.legs.with_trips(origins, trips_by_mode(before, origins, mode, 0 * origins))
    for column in ("first", "seconds", "metres", "route_links", "start_link", "end_link"):
        assert np.array_equal(getattr(legs, column), getattr(wanted.plans.legs, column))
    assert set(trip_modes(before, legs)[origins]) == {mode}


def test_a_trip_with_no_route_has_no_legs(town):
    town.edit("plans", "</population>", BOB).edit("network", 'id="da"', 'id="da" modes="bike"')
    trips = trips_by_mode(town.read(), np.array([3, 2]), "car", np.zeros(2))
    assert possible(trips).tolist() == [False, True]


def test_matsim_runs_changed_modes_as_we_do(shared, referee, tmp_path):
    city = traffic.load(shared / "data/matsim/pt-tutorial")
    people = city.population
    legs = city.plans.legs
    for number, mode in enumerate(["car", "pt", "walk"]):
        origins = np.flatnonzero(people.has_trip & (people.person % 3 == number))
        trips = trips_by_mode(city, origins, mode, np.nan_to_num(city.plans.end_time[origins], nan=50_000))
        legs = legs.with_trips(origins, trips)
        assert set(trip_modes(city, legs)[origins]) == {mode}
    plans = replace(city.plans, legs=legs)
    write_plans(city, plans, tmp_path / "plans.xml")
    verdict = referee(city.original.config, "--plans", tmp_path / "plans.xml")
    day = traffic.simulate(city, plans)
    assert verdict["mean_trip_min"] == pytest.approx(day.mean_trip_min, rel=0.01)
    assert verdict["mean_score"] == pytest.approx(day.mean_score, rel=0.005)
