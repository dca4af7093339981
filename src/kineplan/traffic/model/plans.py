"""Plans: when each activity ends, and the legs of the trip that leaves it. This is what planning chooses.

A trip has one *leg* or several: walk, bus, walk. Between two legs lies a *stage* activity, such as
"pt interaction". A leg is *driven*, link by link through the queues; or *ridden*, in a transit vehicle; or
*teleported*: it takes a fixed time and no road space. Activities keep their numbers in all plans of a
population. Legs do not, since a trip can gain and lose them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from kineplan.compiled import lean_kernel
from kineplan.traffic.base.arrays import (
    Flags,
    Floats,
    Indices,
    Objects,
    Offsets,
    Records,
    copy_slices,
    gather,
    items_of,
    objects,
    offsets,
    owners,
)
from kineplan.traffic.base.frozen import Frozen, derived, frozen
from kineplan.traffic.model.attributes import NO_ATTRIBUTES
from kineplan.traffic.model.population import Population
from kineplan.traffic.model.vehicles import STANDARD_CAR

CAR = 0
"""The number of the mode "car"."""
NO_STAGE = -1
"""The kind of stage activity after the last leg of a trip."""
STAGE = np.dtype([("kind", "i8"), ("x", "f8"), ("y", "f8"), ("end_time", "f8"), ("duration", "f8")])
NO_RIDE = -1
"""The route of a leg that is not by transit."""
RIDE = np.dtype([("route", "i4"), ("access_stop", "i4"), ("egress_stop", "i4")])
"""Positions in the scenario's `Timetable`."""

_BY_LEG = (
    "mode",
    "vehicle",
    "vehicle_type",
    "start_link",
    "end_link",
    "seconds",
    "metres",
    "filled_in",
    "ride",
    "stage",
    "attributes",
    "route_attributes",
    "stage_attributes",
)


class LegArrays(NamedTuple):
    """What kernels need of `Legs`."""

    first: Offsets
    mode: Indices
    vehicle_type: Indices
    seconds: Floats
    route_first: Offsets
    route_links: Indices
    ride: Records
    stage: Records


@dataclass(frozen=True, eq=False, repr=False)
class Legs(Frozen):
    """A table with a row for each leg, in the order of the trips."""

    first: Offsets
    """The trip from activity a has the legs from first[a] up to first[a + 1]."""
    mode: Indices
    """The position in `modes`."""
    vehicle: Objects
    """The id of the vehicle that the route names; empty if it names none."""
    vehicle_type: Indices
    """For a driven leg, the position in the scenario's `vehicle_types`."""
    start_link: Indices
    end_link: Indices
    seconds: Floats
    """How long a teleported leg takes; 0 for a driven one."""
    metres: Floats
    """How far a teleported leg goes; 0 for a driven one."""
    route_first: Offsets
    """Leg i drives route_links[route_first[i]:route_first[i + 1]], which is empty if it is teleported."""
    route_links: Indices
    """Both end links are included. A leg that stays on its link has that one alone."""
    filled_in: Flags
    """Which legs came with no route. Theirs, or their time, is that of the empty road."""
    ride: Records
    """For a leg by transit, its `RIDE`. Its `seconds` are then only those that the timetable promises."""
    stage: Records
    """The `STAGE` activity that follows, on `end_link`. Its kind is a position in `stage_kinds`."""
    attributes: Objects
    """The `Attributes` of the leg in its file, and below those of its route and of that activity."""
    route_attributes: Objects
    stage_attributes: Objects
    modes: tuple[str, ...] = ("car",)
    stage_kinds: tuple[str, ...] = ()

    @classmethod
    def of(cls, first: Offsets, start_link: np.ndarray, end_link: np.ndarray, **columns: Any) -> "Legs":
        """Legs between these links. What `columns` do not say is as for a car leg that has no route yet."""
        count = len(start_link)
        nothing = objects(NO_ATTRIBUTES, count)
        defaults: dict[str, Any] = {
            "mode": np.full(count, CAR),
            "vehicle": objects("", count),
            "vehicle_type": np.full(count, STANDARD_CAR),
            "seconds": np.zeros(count),
            "metres": np.zeros(count),
            "route_first": np.zeros(count + 1),
            "route_links": np.empty(0),
            "filled_in": np.zeros(count),
            "ride": np.array([(NO_RIDE, NO_RIDE, NO_RIDE)], RIDE).repeat(count),
            "stage": np.array([(NO_STAGE, np.nan, np.nan, np.nan, np.nan)], STAGE).repeat(count),
            "attributes": nothing,
            "route_attributes": nothing,
            "stage_attributes": nothing,
        }
        return cls(first=first, start_link=start_link, end_link=end_link, **(defaults | columns))

    @classmethod
    def by_car(cls, population: Population) -> "Legs":
        """One car leg for each trip, with no route yet."""
        origin, destination = population.trips
        return cls.of(offsets(population.has_trip), population.link[origin], population.link[destination])

    def __len__(self) -> int:
        return len(self.mode)

    @property
    def arrays(self) -> LegArrays:
        return LegArrays._make(getattr(self, name) for name in LegArrays._fields)

    @derived
    def origin(self) -> Indices:
        """The activity that each leg's trip leaves."""
        return owners(self.first)

    @derived
    def driven(self) -> Flags:
        return np.diff(self.route_first) > 0

    @derived
    def ridden(self) -> Flags:
        return self.ride["route"] != NO_RIDE

    def route(self, leg: int) -> Indices:
        return self.route_links[self.route_first[leg] : self.route_first[leg + 1]]

    def by_modes(self, names: Sequence[str]) -> Flags:
        """Which legs go by one of these modes."""
        return np.array([mode in names for mode in self.modes])[self.mode]

    def along_routes(self, by_link: Floats) -> Floats:
        """For each leg, the sum of a value over the links that it drives: all of its route but the first."""
        sums = np.zeros(len(self))
        _sum_along_routes(self.route_first, self.route_links, frozen(np.array(by_link, float)), sums)
        return sums

    def by_trip(self, by_leg: np.ndarray) -> Floats:
        """For each activity, the sum of a value over the legs of the trip that leaves it."""
        return np.bincount(self.origin, by_leg, len(self.first) - 1).astype(float)

    def with_routes(self, legs: np.ndarray, lengths: np.ndarray, links: Indices) -> "Legs":
        """This table with routes chosen for `legs`, which stand one after another in `links`."""
        old_lengths = np.diff(self.route_first)
        new_lengths = old_lengths.copy()
        new_lengths[legs] = lengths
        kept = np.ones(len(self), np.bool_)
        kept[legs] = False
        first = offsets(new_lengths)
        merged = np.empty(first[-1], np.int32)
        copy_slices(
            self.route_links, self.route_first[:-1][kept], old_lengths[kept], merged, first[:-1][kept]
        )
        copy_slices(links, offsets(lengths)[:-1], lengths, merged, first[legs])
        return replace(self, route_first=first, route_links=merged, filled_in=self.filled_in & kept)

    def with_routes_of(self, other: "Legs", legs: np.ndarray) -> "Legs":
        """This table with the routes that some `legs` have in `other`, a table of the same legs."""
        lengths = np.diff(other.route_first)[legs]
        return self.with_routes(legs, lengths, gather(other.route_links, other.route_first[legs], lengths)[1])

    def of_trips(self, origins: np.ndarray) -> "Legs":
        """The table of just the trips that leave these activities, in this order."""
        first, rows = items_of(self.first, origins)
        route_first, links = gather(self.route_links, self.route_first[rows], np.diff(self.route_first)[rows])
        columns = {name: getattr(self, name)[rows] for name in _BY_LEG}
        return replace(self, first=first, route_first=route_first, route_links=links, **columns)

    def with_trips(self, origins: np.ndarray, trips: "Legs") -> "Legs":
        """This table with other legs, more or fewer, for the trips that leave some activities.

        Args:
            origins: The activities that the trips leave.
            trips: Their new legs, with a trip for each of `origins`. It may bring modes and stage kinds.
        """
        source = np.arange(len(self.first) - 1)
        source[origins] = len(source) + np.arange(len(origins))
        return self.followed_by(trips).of_trips(source)

    def followed_by(self, other: "Legs") -> "Legs":
        modes = tuple(dict.fromkeys(self.modes + other.modes))
        stage_kinds = tuple(dict.fromkeys(self.stage_kinds + other.stage_kinds))
        columns = {name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in _BY_LEG}
        columns["mode"][len(self) :] = np.array([*map(modes.index, other.modes)])[other.mode]
        new_kind = np.array([*map(stage_kinds.index, other.stage_kinds), NO_STAGE])
        columns["stage"]["kind"][len(self) :] = new_kind[other.stage["kind"]]
        return Legs(
            first=np.append(self.first, len(self) + other.first[1:]),
            route_first=np.append(self.route_first, len(self.route_links) + other.route_first[1:]),
            route_links=np.append(self.route_links, other.route_links),
            modes=modes,
            stage_kinds=stage_kinds,
            **columns,
        )

    def rerouted(self, other: "Legs") -> Offsets:
        """The legs whose routes differ in `other`, a table of the same legs."""
        lengths = np.diff(self.route_first)
        differs = lengths != np.diff(other.route_first)
        compared = np.where(differs, 0, lengths)
        first, mine = gather(self.route_links, self.route_first[:-1], compared)
        _, theirs = gather(other.route_links, other.route_first[:-1], compared)
        differs[np.searchsorted(first, np.flatnonzero(mine != theirs), side="right") - 1] = True
        return np.flatnonzero(differs)


@dataclass(frozen=True, eq=False, repr=False)
class Plans(Frozen):
    """A day's plan for each person of a population. `dataclasses.replace` makes a changed copy."""

    end_time: Floats
    """By activity."""
    duration: Floats
    legs: Legs

    def with_routes(self, legs: np.ndarray, lengths: np.ndarray, links: Indices) -> "Plans":
        """These plans with routes chosen for `legs`, which stand one after another in `links`."""
        return replace(self, legs=self.legs.with_routes(legs, lengths, links))

    def __repr__(self) -> str:
        return f"<Plans: {len(self.end_time):,} activities, {len(self.legs):,} legs>"


@lean_kernel
def _sum_along_routes(route_first: Offsets, route_links: Indices, by_link: Floats, sums: Floats) -> None:
    for leg in range(len(sums)):
        for at in range(route_first[leg] + 1, route_first[leg + 1]):
            sums[leg] += by_link[route_links[at]]
