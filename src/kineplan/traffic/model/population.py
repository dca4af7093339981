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
from kineplan.traffic.model.parameters import Teleport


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
    point_x: Floats
    """Where teleported legs and walks to the road begin, if the activity has a facility or only a link."""
    point_y: Floats
    is_off_link: Flags
    """Whether it or its facility has coordinates."""

    @classmethod
    def blank(cls, activities: int) -> "ActivityDetails":
        unset = np.full(activities, np.nan)
        attributes = objects(NO_ATTRIBUTES, activities)
        everywhere = np.ones(activities, np.bool_)
        return cls(attributes, objects("", activities), everywhere, unset, unset, unset, unset, everywhere)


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

    @derived
    def points(self) -> tuple[Floats, Floats]:
        """By activity, the x and y between which MATSim teleports."""
        details = self.activity_details
        is_own = np.isnan(details.point_x)
        return np.where(is_own, self.x, details.point_x), np.where(is_own, self.y, details.point_y)

    def speeds(self, rule: Teleport) -> Floats:
        """Each person's speed by a rule: her own if it names an attribute of hers; NaN if that is wrong."""
        if not rule.speed_attribute:
            return np.full(len(self), rule.speed)
        texts = (attributes.get(rule.speed_attribute) for attributes in self.person_details.attributes)
        return np.array([_speed(text) if text else rule.speed for text in texts])

    def of_first_activity(self, values: np.ndarray, otherwise: object = np.nan) -> np.ndarray:
        """By person, the value of her first activity, or `otherwise` if she has none."""
        position = np.where(np.diff(self.first) > 0, self.first[:-1], len(values))
        return np.append(values, [otherwise])[position]


def _speed(text: str) -> float:
    try:
        return float(text) if float(text) > 0 else np.nan
    except ValueError:
        return np.nan
