"""What a given ride would cost, by when the vehicles really come and how full they are.

A *call* is one halt of one departure. As in a simulated day, a rider takes the first vehicle of her line that
has room and goes on to her stop. A place on board is a token, as a link's capacity is: one who takes it where
vehicles run full leaves somebody waiting, and pays for that harm.

This module reads the services. `planning.ledger.transit` fills them.
"""

from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline, lean_kernel, part
from kineplan.traffic.base.arrays import Floats, Indices, Offsets, Record, Records, first_at_least

NO_DEPARTURE = -1
MARGIN = 5.0
"""A rider counts on a vehicle only if she is at the stop so many seconds before it leaves."""
LONGEST_WAIT = 3600.0
"""One who is left behind by a route's last vehicle is taken to lose so many seconds."""
LAST_PLACE = 2.0
"""The headways that others can expect to wait for it, if riders come at random and a vehicle is just full."""
SPARE_PLACES = 0.6
"""That falls by a factor of e with spare places for so many standard deviations of the load."""

HALT = np.dtype(
    [
        ("first_call", "i8"),  # Its calls stand together, in the order of its route's departures.
        ("departures", "i4"),
        ("first_departure", "i4"),
        ("stop", "i4"),
        ("line", "i4"),
        ("route_ends", "i4"),  # The position after its route's last halt.
    ],
    align=True,
)
RIDER = np.dtype(
    [
        ("boards", "f8"),  # The last moment at which she can get on; infinite if no vehicle takes her.
        ("arrives", "f8"),
        ("harm", "f8"),  # The seconds that she makes others wait.
        ("departure", "i8"),  # In the timetable, or `NO_DEPARTURE`.
    ]
)


class Services(NamedTuple):
    """Stops, routes, halts and departures have the numbers that they have in the `Timetable`."""

    boardings_first: Offsets
    boardings: Indices
    """By stop, the halts at which riders can get on."""
    halts: Records
    line: Indices
    """By route."""
    first_halt: Offsets
    """By departure."""
    capacity: Indices
    """By departure."""
    leaves: Floats
    """By call, the last moment to get on."""
    arrives: Floats
    places: Indices
    """By call, those that are free when the vehicle leaves."""


@part
def ride(services: Services, wanted: Record, cars: Records, riders: Records, noise: float) -> None:
    """Fill in a `RIDER` for each of `cars`, whose times are when they reach the stop of the `wanted` ride.

    All riders are off schedule by `noise` seconds, as a standard deviation.
    """
    for at in range(len(cars)):
        riders[at].boards = np.inf
        riders[at].departure = NO_DEPARTURE
    stop = wanted.access_stop
    for boarding in services.boardings[services.boardings_first[stop] : services.boardings_first[stop + 1]]:
        halt = services.halts[boarding]
        if halt.line != services.line[wanted.route]:
            continue
        alighting = _next_halt_at(services, boarding + 1, halt.route_ends, wanted.egress_stop)
        if alighting == halt.route_ends:
            continue
        end = halt.first_call + halt.departures
        for at in range(len(cars)):
            call = first_at_least(services.leaves, halt.first_call, end, cars[at].time + MARGIN)
            while call < end and services.places[call] <= 0:
                call += 1
            if call < end and services.leaves[call] < riders[at].boards:
                _board(services, riders[at], boarding, alighting, call - halt.first_call, noise)


@inline
def _next_halt_at(services: Services, halt: int, route_ends: int, stop: int) -> int:
    while halt < route_ends and services.halts[halt].stop != stop:
        halt += 1
    return halt


@inline
def _board(
    services: Services, rider: Record, boarding: int, alighting: int, number: int, noise: float
) -> None:
    """Put a rider on the departure that has this `number` within its route."""
    halt = services.halts[boarding]
    rider.boards = services.leaves[halt.first_call + number]
    rider.arrives = services.arrives[services.halts[alighting].first_call + number]
    rider.departure = halt.first_departure + number
    fullest = halt.first_call + number
    for passed in range(1, alighting - boarding):
        call = halt.first_call + passed * halt.departures + number
        if services.places[call] < services.places[fullest]:
            fullest = call
    stop_call = fullest + halt.departures - number
    rider.harm = _harm_of_place(services, fullest, stop_call, services.capacity[rider.departure], noise)


@inline
def _harm_of_place(services: Services, call: int, stop_call: int, capacity: int, noise: float) -> float:
    """The seconds that others wait for one more rider at a call. Its halt's calls end at `stop_call`."""
    spare = services.places[call] - 1
    is_last = call + 1 == stop_call
    headway = LONGEST_WAIT if is_last else max(1.0, services.leaves[call + 1] - services.leaves[call])
    headways = 1.0 if spare < 0 else 0.0
    later = call + 1
    while spare <= 0 and later < stop_call and services.places[later] <= 0:  # Each passes a rider on.
        headways += 1
        later += 1
    at_random = min(1.0, noise / headway)  # The share of riders who get another vehicle than they planned.
    spread = SPARE_PLACES * np.sqrt(capacity * at_random)
    if max(0, spare) < 5 * spread:
        headways += LAST_PLACE * at_random * np.exp(-max(0, spare) / spread)
    return headways * headway


@lean_kernel
def change_places(services: Services, rides: Records, departures: Indices, change: int) -> None:
    """Add `change` to the free places along each of `rides`, on its departure."""
    for at in range(len(rides)):
        first_halt = services.first_halt[departures[at]]
        route_ends = services.halts[first_halt].route_ends
        boarding = _next_halt_at(services, first_halt, route_ends, rides[at].access_stop)
        alighting = _next_halt_at(services, boarding + 1, route_ends, rides[at].egress_stop)
        for halt in services.halts[boarding : min(alighting, route_ends)]:
            services.places[halt.first_call + departures[at] - halt.first_departure] += change
