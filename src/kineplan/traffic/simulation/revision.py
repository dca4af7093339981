"""Giving a day under way other legs and routes, for all that is still ahead."""

import numpy as np

from kineplan.errors import InputError
from kineplan.traffic.base.arrays import Offsets, ranges
from kineplan.traffic.model.plans import Legs
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.simulation.state import NONE, State, blank_passages


def with_legs(scenario: Scenario, state: State, old: Legs, new: Legs) -> State:
    """`state` with the record of the day so far moved to the places that it has in `new`.

    Raises an `InputError`, and changes nothing, unless `new` agrees with what has happened.
    """
    agents = state.agents.copy()
    begun = np.flatnonzero(
        ~np.isnan(state.times.departure[old.origin])
    )  # The legs of the trips that have begun.
    origin = old.origin[begun]
    _refuse(scenario, origin, np.diff(old.first)[origin] != np.diff(new.first)[origin], "other legs")
    moved = begun + (new.first - old.first)[origin]
    changed = (np.array(old.modes)[old.mode[begun]] != np.array(new.modes)[new.mode[moved]]) | (
        old.end_link[begun] != new.end_link[moved]
    )
    _refuse(scenario, origin, changed, "other legs")

    driving = agents["at"] != NONE
    old_leg = agents["leg"][driving]
    agents["leg"] += (new.first - old.first)[state.activity]
    new_leg = agents["leg"][driving]
    agents["at"][driving] += new.route_first[new_leg] - old.route_first[old_leg]
    agents["route_end"][driving] = new.route_first[new_leg + 1]

    # A car keeps the links that it has left and the one that it is on, and only a last link ends its route.
    old_lengths = np.diff(old.route_first)
    kept = np.where(np.isnan(state.times.leg_departure), 0, old_lengths)
    kept[old_leg] = state.agents["at"][driving] - old.route_first[old_leg] + 1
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
    return state._replace(agents=agents, legs=new.arrays, times=times, passages=passages)


def _refuse(scenario: Scenario, origin: Offsets | np.ndarray, wrong: np.ndarray, what: str) -> None:
    if wrong.any():
        people = scenario.population
        person = people.ids[people.person[origin[wrong.argmax()]]]
        raise InputError(
            f"The new plans give person {person!r} {what}, on a trip that she has already begun."
        )
