"""The population: who does what, and where. Planning leaves all of this alone.

All persons' activities stand in one sequence. Between each two of one person lies a *trip*, which has the
number of the activity that it leaves. The stage activities that only join two legs of a trip, such as
"pt interaction", are not here: they belong to the plans.
"""

from dataclasses import dataclass

import numpy as np

from kineplan.traffic.base.arrays import Flags, Floats, Indices, Objects, Offsets, objects, owners
from kineplan.traffic.base.frozen import Frozen, derived
from kineplan.traffic.model.attributes import NO_ATTRIBUTES, Attributes


@dataclass(frozen=True, eq=False, repr=False)
class PersonDetails(Frozen):
    """What a plans file says of each person besides."""

    attributes: Objects
    """Her `Attributes`."""
    plan_attributes: Objects
    has_plan: Flags
    """A person with no plan has no activities, like one whose plan is empty."""
    original_id: Objects
    """The id of the person of whom she is a copy; empty if she is none."""

    @classmethod
    def blank(cls, persons: int) -> "PersonDetails":
        nothing = objects(NO_ATTRIBUTES, persons)
        return cls(nothing, nothing, np.ones(persons, np.bool_), objects("", persons))


@dataclass(frozen=True, eq=False, repr=False)
class ActivityDetails(Frozen):
    """What a plans file says of each activity besides."""

    attributes: Objects
    facility: Objects
    """Its id; empty if the activity names none."""
    has_coordinates: Flags
    """Whether the file gave x and y. Otherwise they are the facility's or the link's."""
    end_time: Floats
    """As in the file. Times that it notes besides, such as a `start_time`, hold only while these two do."""
    duration: Floats

    @classmethod
    def blank(cls, activities: int) -> "ActivityDetails":
        unset = np.full(activities, np.nan)
        attributes = objects(NO_ATTRIBUTES, activities)
        return cls(attributes, objects("", activities), np.ones(activities, np.bool_), unset, unset)


@dataclass(frozen=True, eq=False, repr=False)
class Population(Frozen):
    """Persons and their activities."""

    ids: Objects
    group: Indices
    """Each person's position in `groups`."""
    first: Offsets
    """Person p has the activities from first[p] up to first[p + 1]. She may have none."""
    kind: Indices
    """Each activity's position in `kinds`."""
    link: Indices
    x: Floats
    y: Floats
    kinds: tuple[str, ...]
    """Activity types."""
    person_details: PersonDetails
    activity_details: ActivityDetails
    groups: tuple[str, ...] = ("",)
    """Subpopulations; "" is that of persons who name none."""
    attributes: Attributes = NO_ATTRIBUTES
    """Those of the whole file."""

    def __len__(self) -> int:
        return len(self.ids)

    @derived
    def person(self) -> Indices:
        """The person of each activity."""
        return owners(self.first)

    @derived
    def has_trip(self) -> Flags:
        """Which activities a trip leaves: all but each person's last."""
        return np.diff(self.person, append=-1) == 0

    @derived
    def trips(self) -> tuple[Offsets, Offsets]:
        """The activity that each trip leaves, and the one that it reaches."""
        origin = np.flatnonzero(self.has_trip)
        return origin, origin + 1

    def of_first_activity(self, values: np.ndarray, otherwise: object = np.nan) -> np.ndarray:
        """By person, the value of her first activity, or `otherwise` if she has none."""
        position = np.where(np.diff(self.first) > 0, self.first[:-1], len(values))
        return np.append(values, [otherwise])[position]
