"""Vehicles: how much road they take, how fast they go, and how many ride in them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

import numpy as np

from kineplan.traffic.base.arrays import Records
from kineplan.traffic.base.frozen import frozen

STANDARD_CAR = 0
"""Its position among a scenario's vehicle types."""
VEHICLE = np.dtype(
    [
        ("car_units", "f8"),
        ("flow_units", "f8"),  # The flow capacity that it takes.
        ("top_speed", "f8"),
        ("boarding_seconds", "f8"),
        ("alighting_seconds", "f8"),
        ("places", "i4"),
        ("parallel_doors", "?"),
    ],
    align=True,
)


class VehicleType(NamedTuple):
    """The defaults are those of MATSim's standard car."""

    name: str = "car"
    car_units: float = 1.0
    """Its passenger car equivalents: the storage and the flow capacity that it takes."""
    top_speed: float = inf
    """Metres per second."""
    flow_efficiency: float = 1.0
    """It takes its car units over this of the flow capacity."""
    places: int = 4
    """For passengers, seated or standing."""
    boarding_seconds: float = 1.0
    """For each passenger."""
    alighting_seconds: float = 1.0
    parallel_doors: bool = False
    """Whether passengers get on while others get off."""

    @property
    def flow_units(self) -> float:
        return self.car_units / self.flow_efficiency


UNLISTED_BUS = VehicleType("bus", places=101)
"""That of a departure whose vehicle no file describes."""


@dataclass(frozen=True, eq=False, repr=False)
class Fleet:
    """What a vehicles file holds."""

    types: tuple[VehicleType, ...] = ()
    vehicles: Mapping[str, int] = field(default_factory=dict)
    """By id, each vehicle's position in `types`."""


def vehicle_table(types: Sequence[VehicleType]) -> Records:
    """A `VEHICLE` for each type."""
    rows = [tuple(getattr(each, name) for name in VEHICLE.names or ()) for each in types]
    return frozen(np.array(rows, VEHICLE))
