"""The state of a day under way, as arrays for the queue model's kernel.

*Agents* are the persons, and after them the drivers of the transit vehicles. A link keeps three lists of
vehicles, chained through their agents' `behind`:

- the *queue* of those that drive on it;
- the *waiting* list of those that depart from it;
- the *buffer* of those that have spent their flow credit, and are about to cross its end node.

Riders are chained in the same way, at a stop or on board.
"""

from typing import NamedTuple

import numpy as np

from kineplan.compiled import Switch
from kineplan.traffic.base.arrays import Floats, Indices, Records
from kineplan.traffic.base.heap import Heap
from kineplan.traffic.model.passages import Passages
from kineplan.traffic.model.plans import LegArrays
from kineplan.traffic.model.runs import TransitRecord
from kineplan.traffic.model.times import Deadlines, Times
from kineplan.traffic.model.windows import StepFunctions

NONE = -1
QUEUE, WAITING, BUFFER = range(3)
ACTIVITY_ENDS, TELEPORT_ENDS = range(2)
"""What the persons' agenda holds.

Within a second, the first comes before vehicles move and the second after.
"""
RUN_STARTS, LEAVES_BAY = range(2)
"""What the drivers' agenda holds."""
WHEEL_SECONDS = 2**12

LINK = np.dtype(
    [
        ("credit", "f8"),  # A vehicle may leave while this is above zero.
        ("flow", "f8"),  # Car units per second, now.
        ("space", "f8"),  # A vehicle may enter while this is above zero.
        ("credited", "i4"),  # The last second whose credit is counted.
        ("flow_changes", "i4"),  # When `flow` does.
        ("drive", "i4"),
        ("head", "i4", 3),  # The first and last vehicle of each of the three lists.
        ("tail", "i4", 3),
        ("moved", "i4"),  # When the buffer last filled from empty or released a vehicle.
        ("node", "i4"),
        ("timer", "i4", 2),  # When the queue and the waiting list are next looked at, or NONE.
        ("next_timer", "i4", 2),  # In the same slot of the wheel.
        ("next_inlink", "i4"),  # The next link whose buffer holds vehicles for the same node.
        ("priority", "f4"),  # Of those, the least goes first. Negative until it is drawn.
    ],
    align=True,
)
AGENT = np.dtype(
    [
        ("at", "i8"),  # The position in `route_links`; NONE off the road.
        ("stops_at", "i8"),  # The position at which she next halts or arrives.
        ("leg", "i4"),  # The one that she is on, or else her next. For a driver, the run.
        ("ready", "i4"),  # When she may leave the queue.
        ("behind", "i4"),
        ("vehicle", "i4"),  # Its position in `vehicles`.
    ]
)
CLOCK = np.dtype(
    [
        ("now", "i8"),  # The next second to run.
        ("timers", "i8"),  # How many are set.
        ("crossing", "i8"),  # How many links have vehicles in their buffers.
        ("forced_moves", "i8"),
        ("seed", "i8"),
        ("spare_hole", "i8"),  # The first of the holes that are not in use,
        ("spare_holes", "i8"),  # and how many they are.
        ("stuck_seconds", "f8"),
        ("remove_stuck", "?"),
        ("departures_first", "?"),
        ("passing", "?"),
        ("plain", "?"),  # Whether all links are plain queues that never change, and no vehicle is slower.
    ],
    align=True,
)
WAVE = np.dtype(
    [
        ("inflow", "f8"),  # Car units per second.
        ("credit", "f8"),  # A vehicle may enter while this is above zero.
        ("credited", "i4"),
        ("hole_seconds", "i4"),  # From a vehicle's leaving until another can use its room.
        ("first_hole", "i4"),
        ("last_hole", "i4"),
        ("last_due", "i4"),  # When the latest hole arrives.
    ],
    align=True,
)
HOLE = np.dtype([("car_units", "f8"), ("due", "i4"), ("behind", "i4")])
RIDERS = np.dtype([("head", "i4"), ("tail", "i4"), ("count", "i4")])
DRIVER = np.dtype(
    [
        ("boarding", "f8"),  # The seconds for which the door is still taken by those who get on,
        ("alighting", "f8"),  # and by those who get off.
        ("halt", "i4"),  # The one that is next, or under way.
        ("doors_open", "?"),
    ],
    align=True,
)


class Transit(NamedTuple):
    record: TransitRecord
    drivers: Records
    agenda: Heap
    """The key is 2·second + what happens, and the item the driver."""
    waiting: Records
    """The `RIDERS` at each stop."""
    on_board: Records
    """Those of each driver."""
    first_vehicle: int
    """Where the timetable's types begin in `vehicles`."""


class State(NamedTuple):
    clock: Records
    """One record."""
    links: Records
    agents: Records
    vehicles: Records
    activity: Indices
    """The one that each person is at, or has left."""
    legs: LegArrays
    ends: Deadlines
    stage_ends: Deadlines
    full_flow: Floats
    """By link, before its capacity factor."""
    capacity_factors: StepFunctions
    added_storage: StepFunctions
    rank: Indices
    """Each person's place in the order in which they depart within a second."""
    by_rank: Indices
    agenda: Heap
    """When each person who is off the road moves next. The key is 2·second + what ends, the item her rank."""
    wheel: Indices
    """By second modulo its length, the first timer: 2·link + list."""
    crossing: Indices
    """The links whose buffers hold vehicles."""
    first_inlink: Indices
    """By node."""
    waves: Records
    """By link; empty with plain queues."""
    holes: Records
    transit: Transit
    has_drivers: Switch
    times: Times
    passages: Passages
    stuck: Floats
