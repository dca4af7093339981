"""A scenario with other roads or more people, whose plans can still be driven."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.traffic import formats
from kineplan.traffic.base.arrays import Offsets
from kineplan.traffic.builtin import MOST_PEOPLE
from kineplan.traffic.loading import load
from kineplan.traffic.model.sampling import select_persons
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.scoring.effects import refuse_idle_incidents, refuse_idle_tolls
from kineplan.traffic.whatif.detours import on_network
from kineplan.traffic.whatif.link_changes import Changes, changed_network

if TYPE_CHECKING:
    import pandas as pd


def edit(
    scenario: Scenario | StrPath,
    *,
    close: str | Iterable[str] = (),
    change: "Changes | None" = None,
    both_ways: bool = False,
    move_activities: bool = False,
    demand: float = 1.0,
    incidents: "StrPath | pd.DataFrame | None" = None,
    tolls: StrPath | None = None,
    seed: int = 0,
) -> Scenario:
    """Return a changed copy of a scenario. Its `notes` say what was done.

    Args:
        scenario: A scenario, or what `load` takes.
        close: Ids of links to close to all main modes. Legs that used one take the fastest way round.
        change: New values by link id, as in `{"6": {"lanes": 2}}`, or a table with a column "link". The
            names are capacity (cars an hour), capacity_factor, lanes, freespeed (m/s), speed_kmh and
            speed_mph. Capacity follows the lanes unless it is given. A capacity of 0 closes a link.
        both_ways: Do the same to the links that run the other way between the same nodes.
        move_activities: Move activities that cars can no longer reach or leave to the nearest link where
            they can. Without this, such a closure is refused.
        demand: A factor on the number of persons, who are dropped or copied at random.
        incidents: Capacities for a part of the day, as `formats.read_incidents` takes them.
        tolls: A road-pricing file. These and `incidents` add to the scenario's own.
        seed: It decides who is dropped or copied.
    """
    city = load(scenario)
    closing = [close] if isinstance(close, str) else close
    network, notes = changed_network(
        city.network, city.settings.main_modes, closing, {} if change is None else change, both_ways
    )
    if notes:
        city = on_network(city.with_notes(*notes), network, move_activities)
    if incidents is not None:
        losses = formats.read_incidents(incidents, network)
        refuse_idle_incidents(city, losses)
        city = city.with_incidents(losses)
    if tolls is not None:
        charges = formats.read_tolls(tolls, network)
        refuse_idle_tolls(city, charges)
        city = replace(city, tolls=city.tolls.joined(charges))
    if demand != 1:
        persons = _sample(len(city.population), demand, seed)
        city = select_persons(city, persons).with_notes(
            f"{len(city.population):,} persons are now {len(persons):,}."
        )
    return city.with_inputs(
        *(Path(each) for each in (change, incidents, tolls) if isinstance(each, str | Path))
    )


def _sample(persons: int, factor: float, seed: int) -> Offsets:
    """Everyone as often as fits, and the rest at random. With one seed, more demand only adds persons."""
    if not 1 <= np.rint(persons * factor) <= MOST_PEOPLE:
        raise InputError(f"demand must leave 1 to {MOST_PEOPLE:,} persons, not {factor:g} times {persons:,}.")
    return np.sort(np.resize(np.random.default_rng(seed).permutation(persons), round(persons * factor)))
