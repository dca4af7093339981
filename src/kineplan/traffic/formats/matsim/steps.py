"""Plans as a file lists them, and their division into a population and its plans.

A *step* is an activity, real or stage, with the leg that leaves it. Steps are a draft: they have gaps, such
as links below 0 and NaN for coordinates, which `places` fills in.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kineplan.traffic.base.arrays import Flags, Floats, Indices, Objects, Offsets, offsets, owners
from kineplan.traffic.model.attributes import Attributes
from kineplan.traffic.model.plans import Legs, Plans
from kineplan.traffic.model.population import ActivityDetails, PersonDetails, Population

NO_LEG = -1
"""The mode after a person's last activity."""


def is_stage_type(kind: str) -> bool:
    return kind.endswith(" interaction")


class Points(NamedTuple):
    """By step."""

    x: Floats
    y: Floats
    is_off_link: Flags
    """Which have coordinates, and not just a link."""


@dataclass
class Steps:
    """The fields mean what they do in `Population` and `Legs`."""

    path: Path
    attributes: Attributes
    kinds: tuple[str, ...]
    modes: tuple[str, ...]
    main_modes: tuple[str, ...]
    groups: tuple[str, ...]

    # By person
    ids: Objects
    group: Indices
    first: Offsets
    person_details: PersonDetails

    # By step, of the activity
    line: Offsets
    kind: Indices
    link: Indices
    x: Floats
    y: Floats
    has_coordinates: Flags
    facility: Objects
    end_time: Floats
    duration: Floats
    activity_attributes: Objects

    # By step, of the leg
    mode: Indices
    vehicle: Objects
    seconds: Floats
    metres: Floats
    has_route: Flags
    route_first: Offsets
    route_links: Indices
    leg_attributes: Objects
    route_attributes: Objects

    @cached_property
    def person(self) -> Indices:
        return owners(self.first)

    @cached_property
    def legs(self) -> Offsets:
        """The step of each leg."""
        return np.flatnonzero(self.mode != NO_LEG)

    @cached_property
    def is_stage(self) -> Flags:
        has_leg = self.mode != NO_LEG
        named_as_stage = np.array([is_stage_type(kind) for kind in self.kinds], np.bool_)[self.kind]
        return named_as_stage & has_leg & np.roll(has_leg, 1)

    @cached_property
    def real(self) -> Offsets:
        """The step of each activity of the population."""
        return np.flatnonzero(~self.is_stage)

    def place(self, step: int) -> str:
        """The file, line and person of a step, to begin a message with."""
        return f"{self.path}, line {self.line[step]}: person {self.ids[self.person[step]]!r}"

    def leg_place(self, leg: int) -> str:
        return self.place(self.legs[leg])

    def divided(self, points: Points | None = None) -> tuple[Population, Plans]:
        """The real activities go to the population, and the stage activities with the legs."""
        is_stage = self.is_stage
        real = self.real
        kinds, kind = _renumbered(self.kinds, self.kind[real])
        x, y, is_off_link = points or (self.x, self.y, self.has_coordinates)
        is_own = (x == self.x) & (y == self.y)
        plans = Plans(self.end_time[real], self.duration[real], self._legs(real, is_stage))
        population = Population(
            ids=self.ids,
            group=self.group,
            first=offsets(~is_stage)[self.first],
            kind=kind,
            link=self.link[real],
            x=self.x[real],
            y=self.y[real],
            kinds=kinds,
            person_details=self.person_details,
            activity_details=ActivityDetails(
                attributes=self.activity_attributes[real],
                facility=self.facility[real],
                has_coordinates=self.has_coordinates[real],
                end_time=plans.end_time,
                duration=plans.duration,
                point_x=np.where(is_own, np.nan, x)[real],
                point_y=np.where(is_own, np.nan, y)[real],
                is_off_link=is_off_link[real],
            ),
            groups=self.groups,
            attributes=self.attributes,
        )
        return population, plans

    def _legs(self, real: Offsets, is_stage: Flags) -> Legs:
        steps = self.legs
        drives = np.array([mode in self.main_modes for mode in self.modes])[self.mode[steps]]
        legs = Legs.of(
            first=np.append(np.searchsorted(steps, real), len(steps)),
            start_link=self.link[steps],
            end_link=self.link[steps + 1],
            mode=self.mode[steps],
            vehicle=self.vehicle[steps],
            seconds=np.where(drives, 0, self.seconds[steps]),
            metres=np.where(drives, 0, self.metres[steps]),
            route_first=np.append(self.route_first[steps], len(self.route_links)),
            route_links=self.route_links,
            filled_in=~self.has_route[steps],
            attributes=self.leg_attributes[steps],
            route_attributes=self.route_attributes[steps],
            modes=self.modes,
        )
        return self._with_stages(legs, is_stage[steps + 1]) if is_stage.any() else legs

    def _with_stages(self, legs: Legs, before_stage: Flags) -> Legs:
        steps = self.legs[before_stage] + 1
        kinds, kind = _renumbered(self.kinds, self.kind[steps])
        stage = legs.stage.copy()
        stage["kind"][before_stage] = kind
        stage["x"][before_stage] = np.where(self.has_coordinates[steps], self.x[steps], np.nan)
        stage["y"][before_stage] = np.where(self.has_coordinates[steps], self.y[steps], np.nan)
        stage["end_time"][before_stage] = self.end_time[steps]
        stage["duration"][before_stage] = self.duration[steps]
        attributes = np.where(before_stage, self.activity_attributes[self.legs + 1], legs.stage_attributes)
        for leg in np.flatnonzero(before_stage & (self.facility[self.legs + 1] != "")):
            attributes[leg] = attributes[leg].with_value("facility", self.facility[self.legs[leg] + 1])
        return replace(legs, stage=stage, stage_kinds=kinds, stage_attributes=attributes)


def _renumbered(names: tuple[str, ...], numbers: Indices) -> tuple[tuple[str, ...], np.ndarray]:
    """Just the names that `numbers` use, and their positions among those."""
    is_used = np.bincount(numbers, minlength=len(names)) > 0
    return tuple(name for name, used in zip(names, is_used, strict=True) if used), offsets(is_used)[numbers]
