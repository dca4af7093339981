"""Giving a day under way other legs and routes, for all that is still ahead."""

import numpy as np

from kineplan.errors import InputError
from kineplan.traffic.base.arrays import Offsets, ranges
from kineplan.traffic.model.plans import Legs
from kineplan.traffic.model.runs import NO_RUN
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.simulation.morning import blank_passages
from kineplan.traffic.simulation.state import NONE, State


def with_legs(scenario: Scenario, state: State, old: Legs, new: Legs) -> State:
    """`state` with the record of the day so far moved to the places that it has in `new`.

    Raises an `InputError`, and changes nothing, unless `new` agrees with what has happened.
    """
    all_agents = state.agents.copy()
    agents = all_agents[: len(state.activity)]
    begun = np.flatnonzero(~np.isnan(state.times.departure[old.origin]))  # Legs of trips that have begun.
    origin = old.origin[begun]
    _refuse(scenario, origin, np.diff(old.first)[origin] != np.diff(new.first)[origin], "other legs")
    moved = begun + (new.first - old.first)[origin]
    changed = np.array(old.modes)[old.mode[begun]] != np.array(new.modes)[new.mode[moved]]
    for name in ("end_link", "ride", "vehicle_type"):
        changed |= getattr(old, name)[begun] != getattr(new, name)[moved]
    _refuse(scenario, origin, changed, "other legs")

    driving = agents["at"] != NONE
    old_leg = agents["leg"][driving]
    agents["leg"] += (new.first - old.first)[state.activity]
    new_leg = agents["leg"][driving]
    old_at = agents["at"][driving]
    agents["at"][driving] += new.route_first[new_leg] - old.route_first[old_leg]
    agents["stops_at"][driving] = new.route_first[new_leg + 1] - 1

    # A car keeps the links that it has left and the one that it is on, and only a last link ends its route.
    old_lengths = np.diff(old.route_first)
    kept = np.where(np.isnan(state.times.leg_departure), 0, old_lengths)
    kept[old_leg] = old_at - old.route_first[old_leg] + 1
    kept = kept[begun]
    new_lengths = np.diff(new.route_first)[moved]
    misfits = (new_lengths < kept) | ((new_lengths == kept) != (old_lengths[begun] == kept))
    _refuse(scenario, origin, misfits, "a route that does not go on from where her car is")
    before = ranges(old.route_first[begun], kept)
    after = ranges(new.route_first[moved], kept)
    strays = old.route_links[before] != new.route_links[after]
    _refuse(scenario, np.repeat(origin, kept), strays, "a route that differs from what she has driven")

    times = state.times._replace(
        leg_departure=np.full(len(new), np.nan), leg_arrival=np.full(len(new), np.nan)
    )
    times.leg_departure[moved] = state.times.leg_departure[begun]
    times.leg_arrival[moved] = state.times.leg_arrival[begun]
    passages = blank_passages(scenario, new, times)
    passages.left[after] = state.passages.left[before]
    passages.blocked[after] = state.passages.blocked[before]
    before_revision = state.transit.record
    record = before_revision._replace(
        boarded=np.full(len(new), np.nan), run=np.full(len(new), NO_RUN, np.int32)
    )
    record.boarded[moved] = before_revision.boarded[begun]
    record.run[moved] = before_revision.run[begun]
    transit = state.transit._replace(record=record)
    return state._replace(agents=all_agents, legs=new.arrays, transit=transit, times=times, passages=passages)


def _refuse(scenario: Scenario, origin: Offsets | np.ndarray, wrong: np.ndarray, what: str) -> None:
    if wrong.any():
        people = scenario.population
        person = people.ids[people.person[origin[wrong.argmax()]]]
        raise InputError(
            f"The new plans give person {person!r} {what}, on a trip that she has already begun."
        )
