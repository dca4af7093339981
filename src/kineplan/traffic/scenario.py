"""A city and its day, as frozen objects over NumPy arrays.

Times are seconds from midnight, unbounded; lengths are metres; NaN means "not set". Nodes, links and persons
are numbered by their position; their ids are opaque strings, kept for input and output.

All persons' activities stand in one sequence, and a *leg* has the number of the activity that it leaves, so
one index serves both. A *stage* activity ("car interaction") only joins two legs. A *trip* is the run of legs
from one real activity to the next.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from math import inf, nan
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.int32]
Offsets = NDArray[np.int64]
Flags = NDArray[np.bool_]
Objects = NDArray[np.object_]

CAR = 0
"""The number of the mode "car", the only one that queues."""
NO_LEG = -1
"""The mode after a person's last activity."""


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """Nodes and one-way links."""

    node_ids: Objects
    node_x: Floats
    node_y: Floats
    link_ids: Objects
    from_node: Indices
    to_node: Indices
    length: Floats
    freespeed: Floats
    """Metres per second. May be infinite."""
    capacity: Floats
    """Vehicles per hour, before the flow factor."""
    lanes: Floats
    modes: Objects
    """Each link's modes, joined by commas."""
    banned_turns: tuple[tuple[int, ...], ...] = ()
    """Sequences of two or more links that a car may not drive."""
    cell_size: float = 7.5
    """The length of lane that a standing car takes."""
    crs: str = ""

    @cached_property
    def car(self) -> Flags:
        """Which links are open to cars."""
        admits = {modes: "car" in modes.split(",") for modes in set(self.modes)}
        return np.array([admits[modes] for modes in self.modes], dtype=np.bool_)

    @cached_property
    def link_index(self) -> dict[str, int]:
        """Each link's number, by its id."""
        return {link: number for number, link in enumerate(self.link_ids)}

    @cached_property
    def free_seconds(self) -> Floats:
        """The time from entering each link to entering the next, on the empty road."""
        return self.drive_seconds.astype(float) + 1

    @cached_property
    def drive_seconds(self) -> Indices:
        """Whole seconds to drive each link's length. Crossing the node at its end takes one more."""
        return np.floor(self.length / self.freespeed).astype(np.int32)


@dataclass(frozen=True, eq=False, repr=False)
class Population:
    """Who does what, where and by which mode: the part of a day that planning leaves alone."""

    ids: Objects
    group: Indices
    """Each person's position in `groups`."""
    first: Offsets
    """Person p has the activities from first[p] up to first[p + 1]."""
    kind: Indices
    """Each activity's position in `kinds`."""
    link: Indices
    x: Floats
    y: Floats
    mode: Indices
    """Each leg's position in `modes`, or `NO_LEG`."""
    leg_seconds: Floats
    """How long a teleported leg takes; 0 for others."""
    leg_metres: Floats
    """How far a teleported leg goes; 0 for others."""
    kinds: tuple[str, ...]
    """Activity types."""
    modes: tuple[str, ...] = ("car",)
    groups: tuple[str, ...] = ("",)
    """Subpopulations; "" is that of persons who name none."""
    kept: Any = None
    """What else the file said of each person, held by `formats` for writing."""

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def person(self) -> Indices:
        """The person of each activity."""
        return np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.first))

    @cached_property
    def stage(self) -> Flags:
        """Which activities only join two legs of a trip."""
        named = np.array([kind.endswith(" interaction") for kind in self.kinds], dtype=np.bool_)
        has_leg = self.mode != NO_LEG
        return named[self.kind] & has_leg & np.roll(has_leg, 1)

    @cached_property
    def trips(self) -> tuple[Offsets, Offsets]:
        """The activity that each trip leaves, and the one that it reaches."""
        real = np.flatnonzero(~self.stage)
        leaves = np.flatnonzero(self.mode[real] != NO_LEG)
        return real[leaves], real[leaves + 1]


class Plans(NamedTuple):
    """When each activity ends, and the route of each car leg: the part of a day that planning chooses."""

    end_time: Floats
    duration: Floats
    route_first: Offsets
    """Leg i drives route_links[route_first[i]:route_first[i + 1]], which is empty unless it is by car."""
    route_links: Indices
    """Both end links are included. A leg that stays on its link has that one alone."""

    def route(self, leg: int) -> Indices:
        return self.route_links[self.route_first[leg] : self.route_first[leg + 1]]


class ActivityScoring(NamedTuple):
    """MATSim's `activityParams`."""

    typical_duration: float = nan
    opening: float = -inf
    closing: float = inf
    latest_start: float = inf
    earliest_end: float = -inf
    minimal_duration: float = -inf
    priority: float = 1.0
    uniform: bool = False
    """Whether `typicalDurationScoreComputation` is "uniform" and not "relative"."""
    scored: bool = True


class ModeScoring(NamedTuple):
    """MATSim's `modeParams`."""

    per_hour: float = -6.0
    per_metre: float = 0.0
    money_per_metre: float = 0.0
    constant: float = 0.0
    daily_constant: float = 0.0
    daily_money: float = 0.0


@dataclass(frozen=True)
class Scoring:
    """One subpopulation's Charypar-Nagel parameters, in utils per hour. Stage activities need no entry."""

    activities: Mapping[str, ActivityScoring]
    modes: Mapping[str, ModeScoring] = field(default_factory=lambda: {"car": ModeScoring()})
    performing: float = 6.0
    late_arrival: float = -18.0
    early_departure: float = 0.0
    waiting: float = 0.0
    utility_of_money: float = 1.0
    old_below_zero: bool = False
    """MATSim's `usingOldScoringBelowZeroUtilityDuration`."""


@dataclass(frozen=True)
class Settings:
    """How the queue model runs; the defaults are MATSim's."""

    flow_factor: float = 1.0
    storage_factor: float = 1.0
    stuck_seconds: float = 10.0
    remove_stuck: bool = False
    departures_first: bool = True
    """Whether departing cars go before those that drive along the link."""
    start_time: float = 0.0
    end_time: float = inf
    end_rule: Literal["tryEndTimeThenDuration", "minOfDurationAndEndTime", "endTimeOnly"] = (
        "tryEndTimeThenDuration"
    )


class LinkWindows(NamedTuple):
    """Values that hold on a link from `start` up to `end`."""

    link: Indices = np.empty(0, np.int32)
    start: Floats = np.empty(0)
    end: Floats = np.empty(0)
    value: Floats = np.empty(0)

    def joined(self, other: "LinkWindows") -> "LinkWindows":
        return LinkWindows._make(np.append(self[column], other[column]) for column in range(len(self)))


@dataclass(frozen=True, eq=False, repr=False)
class Scenario:
    """All that a day needs. Every car leg has a route that the network allows."""

    name: str
    network: Network
    population: Population
    plans: Plans
    scoring: tuple[Scoring, ...]
    """One for each of `population.groups`."""
    settings: Settings = Settings()
    capacity_factors: LinkWindows = field(default_factory=LinkWindows)
    """Shares of the flow capacity that remain. Where windows overlap, they multiply."""
    tolls: LinkWindows = field(default_factory=LinkWindows)
    """Money paid on entering a link. Where windows overlap, they add up."""
    notes: tuple[str, ...] = ()
    """What the user should know before a run, such as settings that are not modelled."""
    inputs: tuple[Path, ...] = ()
    """The files that were read, which no output may replace."""

    def __repr__(self) -> str:
        links, trips = len(self.network.link_ids), len(self.population.trips[0])
        return f"<Scenario {self.name!r}: {links:,} links, {len(self.population):,} persons, {trips:,} trips>"
