"""Plans own their legs, are read-only, and are checked against the scenario wherever they come in."""

import pickle
from dataclasses import fields, is_dataclass, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kineplan import InputError, traffic
from kineplan.traffic import formats
from kineplan.traffic.baselines.coevolution import coevolve
from kineplan.traffic.baselines.empty_road import empty_road_plans
from kineplan.traffic.model.plans import Legs
from kineplan.traffic.tokens import token_network

HOUR = 3600


def with_walks(city, leg):
    """The plans in which a car leg gains a walk of a minute before it, and one of two minutes after."""
    old = city.plans.legs
    start = old.start_link[leg]
    end = old.end_link[leg]
    route = old.route(leg)
    trip = Legs.of(np.array([0, 3]), [start, start, end], [start, end, end], modes=("car", "walk"))
    stage = trip.stage.copy()
    stage["kind"][:2] = 0
    stage["duration"][:2] = 0
    trip = replace(trip, mode=[1, 0, 1], seconds=[60, 0, 120], stage=stage, stage_kinds=("car interaction",))
    trip = trip.with_routes(np.array([1]), np.array([len(route)]), route)
    return replace(city.plans, legs=old.with_trips(old.origin[[leg]], trip))


def test_a_trip_can_gain_legs_and_lose_them(tmp_path):
    city = traffic.synthtown(people=3)
    plans = with_walks(city, 2)
    before = traffic.simulate(city)
    day = traffic.simulate(city, plans)
    assert day.trips["modes"].tolist() == ["car", "car", "walk-car-walk", "car", "car", "car"]
    assert day.trip_seconds[2] == pytest.approx(before.trip_seconds.min() + 180, abs=2)
    formats.write_plans(city, plans, tmp_path / "plans.xml")
    read = traffic.load(city, plans=tmp_path / "plans.xml")
    assert np.array_equal(traffic.simulate(read).score, day.score)
    assert traffic.plan(read, epochs=2).trips["modes"][2] == "walk-car-walk"
    origin = np.array([3])
    plain = replace(plans, legs=plans.legs.with_trips(origin, city.plans.legs.of_trips(origin)))
    assert np.array_equal(traffic.simulate(city, plain).score, before.score)


def test_a_day_under_way_can_take_other_legs_for_a_trip_that_has_not_begun():
    city = traffic.synthtown(people=3)
    simulation = traffic.Simulation(city)
    simulation.advance(6 * HOUR + 400)
    with pytest.raises(InputError, match="person '1' other legs"):
        simulation.revise(with_walks(city, 0))
    with pytest.raises(InputError, match="person '2' a route that differs from what she has driven"):
        simulation.revise(
            city.plans.with_routes(np.array([2]), np.array([4]), np.array([0, 1, 10, 19], "i4"))
        )
    simulation.revise(with_walks(city, 1))
    assert np.array_equal(simulation.finish().score, traffic.simulate(city, with_walks(city, 1)).score)


DOORS = {
    "simulate": lambda city, plans, _: traffic.simulate(city, plans),
    "Simulation": lambda city, plans, _: traffic.Simulation(city, plans),
    "revise": lambda city, plans, _: traffic.Simulation(city).revise(plans),
    "write_plans": formats.write_plans,
    "write_scenario": lambda city, plans, path: formats.write_scenario(replace(city, plans=plans), path),
    "select_persons": lambda city, plans, _: formats.select_persons(replace(city, plans=plans), [0]),
    "coevolve": lambda city, plans, _: next(coevolve(replace(city, plans=plans))),
    "Tracker": lambda city, plans, _: traffic.Tracker(replace(city, plans=plans), 0.1),
    "Controller": lambda city, plans, _: traffic.Controller(replace(city, plans=plans), 0.1),
    "diff": lambda city, plans, _: traffic.diff({"a": city, "b": replace(city, plans=plans)}),
    **{
        door.__name__: lambda city, plans, _, door=door: door(replace(city, plans=plans))
        for door in (
            traffic.plan,
            traffic.edit,
            traffic.steer,
            traffic.compare,
            traffic.design_tolls,
            traffic.kinetic_model,
            token_network,
            empty_road_plans,
        )
    },
}


@pytest.mark.parametrize("door", DOORS)
def test_plans_of_another_scenario_are_refused_by_name(door, tmp_path):
    town = traffic.synthtown(people=4)
    others = [
        (traffic.edit(town, close="6"), town.plans, "person '1' has a route over link '6', closed to cars"),
        (town, traffic.grid(12, 3).plans, "they use links that its network lacks"),
        (town, traffic.synthtown(people=5).plans, "they have 15 activities, and it has 12"),
    ]
    for city, plans, cause in others:
        with pytest.raises(InputError, match=f"do not fit the scenario 'synthtown': {cause}"):
            DOORS[door](city, plans, tmp_path / "out")
    assert not list(tmp_path.iterdir())


@given(st.sampled_from(["first", "mode", "start_link", "end_link", "route_first", "route_links"]), st.data())
def test_no_wrong_number_in_the_legs_gets_through(column, data):
    city = traffic.grid(3, 4)
    values = getattr(city.plans.legs, column).copy()
    position = data.draw(st.integers(0, len(values) - 1))
    values[position] += data.draw(st.sampled_from([-(10**6), -1, 1, 10**6]))
    with pytest.raises(InputError, match="do not fit"):
        traffic.simulate(city, replace(city.plans, legs=replace(city.plans.legs, **{column: values})))


def test_other_parts_that_do_not_fit_are_refused():
    town = traffic.synthtown(people=2)
    windows = traffic.LinkWindows(np.array([99]), np.zeros(1), np.ones(1), np.ones(1))
    misfits = {
        "activities are on links that the network lacks": {"network": traffic.grid(2, 1).network},
        "name nodes or links that it lacks": {
            "network": replace(town.network, to_node=town.network.to_node + 9)
        },
        "Link '1' needs a speed": {"network": replace(town.network, freespeed=np.zeros(23))},
        "tolls are on links that the network lacks": {"tolls": windows},
        "capacity factors are on links": {"capacity_factors": windows},
        "scoring do not fit together": {"scoring": ()},
    }
    for cause, change in misfits.items():
        with pytest.raises(InputError, match=cause):
            traffic.simulate(replace(town, **change))
    with pytest.raises(InputError, match="incidents are on links"):
        traffic.steer(town, windows)


def arrays_in(part):
    if isinstance(part, np.ndarray):
        yield part
    elif isinstance(part, tuple) or is_dataclass(part):
        values = part if isinstance(part, tuple) else [getattr(part, field.name) for field in fields(part)]
        for value in values:
            yield from arrays_in(value)


def test_frozen_arrays_are_read_only_also_after_pickling():
    result = traffic.plan(traffic.grid(3, 20), epochs=1)
    for each in (result, pickle.loads(pickle.dumps(result))):
        network = each.scenario.network
        arrays = [*arrays_in(each), network.car, network.drive_seconds, each.after.trip_seconds]
        assert len(arrays) > 100
        assert not any(array.flags.writeable for array in arrays)
    with pytest.raises(ValueError, match="read-only"):
        result.scenario.network.capacity[:] /= 20


def test_an_array_that_shares_the_callers_memory_is_copied():
    network = traffic.synthtown(people=1).network
    table = np.ones((2, 23))
    changed = replace(network, capacity=table[0])
    table[0] = 5
    assert changed.capacity.tolist() == [1] * 23
