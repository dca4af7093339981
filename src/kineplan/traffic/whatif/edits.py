"""A scenario with other roads, prices, departures or people, whose plans can still be driven."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.tables import files_among
from kineplan.traffic import formats
from kineplan.traffic.base.arrays import Offsets
from kineplan.traffic.builtin import MOST_PEOPLE
from kineplan.traffic.loading import load
from kineplan.traffic.model.sampling import select_persons
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.windows import LinkWindows
from kineplan.traffic.scoring.effects import refuse_idle_incidents, refuse_idle_tolls
from kineplan.traffic.whatif.detours import on_network, with_more_links
from kineplan.traffic.whatif.headways import with_headways
from kineplan.traffic.whatif.link_changes import Changes, changed_network, listed
from kineplan.traffic.whatif.mode_costs import with_mode_costs
from kineplan.traffic.whatif.new_links import NewLinks, with_new_links
from kineplan.traffic.whatif.zones import zone_tolls

if TYPE_CHECKING:
    import pandas as pd


def edit(
    scenario: Scenario | StrPath,
    *,
    close: str | Iterable[str] = (),
    change: "Changes | None" = None,
    add_links: "NewLinks | None" = None,
    both_ways: bool = False,
    move_activities: bool = False,
    demand: float = 1.0,
    incidents: "StrPath | pd.DataFrame | None" = None,
    tolls: StrPath | None = None,
    cordon: StrPath | None = None,
    area: StrPath | None = None,
    charge: float | None = None,
    hours: str | Iterable[str] = (),
    headways: Mapping[str, float] | None = None,
    mode_costs: Mapping[str, Mapping[str, float]] | None = None,
    seed: int = 0,
) -> Scenario:
    """Return a changed copy of a scenario. Its `notes` say what was done, and its `edits` keep that.

    Args:
        scenario: A scenario, or what `load` takes.
        close: Ids of links to close to all main modes. Legs that used one take the fastest way round.
        change: New values by link id, as in `{"6": {"lanes": 2}}`, or a table with a column "link". The
            names are capacity (cars an hour), capacity_factor, lanes, freespeed (m/s), speed_kmh and
            speed_mph. Capacity follows the lanes unless it is given. A capacity of 0 closes a link.
        add_links: Values by the id of each new link, as in `{"bypass": {"from": "2", "to": "9", "speed_kmh":
            80}}`, or a table. The other names are length, lanes, capacity, modes, the other speeds and, for a
            new node, from_x and from_y or to_x and to_y.
        both_ways: Do the same to the links that run the other way between the same nodes, or add them.
        move_activities: Move activities that cars can no longer reach or leave to the nearest link where
            they can. Without this, such a closure is refused.
        demand: A factor on the number of persons, who are dropped or copied at random.
        incidents: Capacities for a part of the day, as `formats.read_incidents` takes them.
        tolls: A road-pricing file. These and `incidents` add to the scenario's own.
        cordon: A GeoJSON file with a zone. Each vehicle that drives into it pays the `charge`.
        area: The same, but each person who drives in the zone pays once a day.
        charge: Money.
        hours: When it is due, as in "07:00-10:00". By default all day.
        headways: By the id of a transit line, the minutes between its departures.
        mode_costs: New rates by mode, as in `{"car": {"per_km": 0.3}}`. The names are per_km and per_day, in
            money that is paid, and constant and per_hour, in utils.
        seed: It decides who is dropped or copied.
    """
    city = given = load(scenario)
    if add_links is not None:
        network, notes = with_new_links(city.network, city.settings.main_modes, add_links, both_ways)
        city = with_more_links(city.with_notes(*notes), network)
    closing = [close] if isinstance(close, str) else close
    network, notes = changed_network(
        city.network, city.settings.main_modes, closing, {} if change is None else change, both_ways
    )
    if notes:
        city = on_network(city.with_notes(*notes), network, move_activities)
    if incidents is not None:
        losses = formats.read_incidents(incidents, network)
        refuse_idle_incidents(city, losses)
        city = city.with_incidents(losses).with_notes(
            f"Capacity changes for a time on {_links(city, losses)}."
        )
    if tolls is not None:
        charges = formats.read_tolls(tolls, network)
        city = _with_tolls(
            city, charges, f"The tolls of {Path(tolls).name} are due on {_links(city, charges)}."
        )
    if cordon is not None:
        city = _with_tolls(city, *zone_tolls(city, "cordon", cordon, charge, hours))
    if area is not None:
        city = _with_tolls(city, *zone_tolls(city, "area", area, charge, hours))
    if cordon is None and area is None and (charge is not None or hours):
        raise InputError("A charge and its hours need a zone: give --cordon or --area.")
    city = with_mode_costs(with_headways(city, headways or {}), mode_costs or {})
    if demand != 1:
        persons = _sample(len(city.population), demand, seed)
        city = select_persons(city, persons).with_notes(
            f"{len(city.population):,} persons are now {len(persons):,}."
        )
    city = city.with_inputs(*files_among(change, add_links, incidents, tolls, cordon, area))
    return replace(city, edits=given.edits + city.notes[len(given.notes) :])


def _with_tolls(city: Scenario, tolls: LinkWindows, note: str) -> Scenario:
    refuse_idle_tolls(city, tolls)
    return replace(city, tolls=city.tolls.joined(tolls)).with_notes(note)


def _links(city: Scenario, windows: LinkWindows) -> str:
    return f"the links {listed(city.network.link_ids[np.unique(windows.link)])}"


def _sample(persons: int, factor: float, seed: int) -> Offsets:
    """Everyone as often as fits, and the rest at random. With one seed, more demand only adds persons."""
    if not 1 <= np.rint(persons * factor) <= MOST_PEOPLE:
        raise InputError(f"demand must leave 1 to {MOST_PEOPLE:,} persons, not {factor:g} times {persons:,}.")
    return np.sort(np.resize(np.random.default_rng(seed).permutation(persons), round(persons * factor)))
