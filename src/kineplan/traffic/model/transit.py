"""Public transport: a timetable, and how riders choose their way through it.

A *line* has *routes*. A route is a row of links, with *halts* along it: calls at stops, each some seconds
after the route's start. A *departure* is one run of a route by one vehicle.
"""

from dataclasses import dataclass

from kineplan.traffic.base.arrays import Flags, Floats, Indices, Objects, Offsets
from kineplan.traffic.base.frozen import Frozen
from kineplan.traffic.model.vehicles import Fleet


@dataclass(frozen=True, eq=False, repr=False)
class Timetable(Frozen):
    """MATSim's transit schedule."""

    # By stop
    stop_ids: Objects
    stop_link: Indices
    """The link at whose end it lies; -1 if it names none, which only a stop that no route serves may."""
    stop_x: Floats
    stop_y: Floats
    stop_blocks_lane: Flags
    """Whether a vehicle that halts there holds up those behind it."""

    # By route
    line_ids: Objects
    route_ids: Objects
    """They are unique only within a line."""
    route_mode: Objects
    """Such as "bus"."""
    links_first: Offsets
    """Route r drives links[links_first[r]:links_first[r + 1]], both end links included."""
    halts_first: Offsets
    departures_first: Offsets

    links: Indices

    # By halt, in the order of the route
    halt_stop: Indices
    arrival_offset: Floats
    """NaN where the file gives none."""
    departure_offset: Floats
    awaits_departure: Flags
    """Whether a vehicle that is early waits for its time."""
    allows_boarding: Flags
    allows_alighting: Flags

    # By departure, in order of time within each route
    departure_ids: Objects
    departure_time: Floats
    departure_vehicle: Objects
    """An id in `fleet`; empty if the departure names none."""

    # By pair of stops for which the file sets the least time to change
    transfer_from: Indices
    transfer_to: Indices
    transfer_seconds: Floats

    fleet: Fleet


@dataclass(frozen=True)
class RouterSettings:
    """MATSim's `transitRouter` module. Distances are metres along the beeline."""

    search_radius: float = 1000.0
    """Stops within it are tried for getting on and off."""
    extension_radius: float = 200.0
    """With fewer than two there, so are all that are at most this much farther than the nearest."""
    most_transfer_metres: float = 100.0
    added_transfer_seconds: float = 0.0
    direct_walk_factor: float = 1.0
    """A factor on the cost of walking all the way."""
