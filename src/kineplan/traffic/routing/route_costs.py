"""What a given route would cost, by the ledger, for one departure or for many at once.

A *test car* takes no token, so it changes nothing. Several go side by side, link after link, because their
reads from memory then overlap.
"""

from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline, part, prefetch
from kineplan.traffic.base.arrays import Indices, Records
from kineplan.traffic.routing.chance_queues import smoothing_change
from kineplan.traffic.routing.ledger import (
    NO_FOLLOWER,
    Ledger,
    Vehicle,
    added_harm,
    arrival,
    crowding,
    near,
    preload,
    quote_from,
    seconds_to_drive,
    toll,
)

TEST_CAR = np.dtype(
    [
        ("time", "f8"),  # Its departure before the drive, and its arrival after.
        ("cost", "f8"),  # In utils, besides time. The drive adds to it.
        ("charged", "f8"),  # The harm to `follower` that is already in the cost.
        ("follower", "i8"),
        ("near", "i8"),
        ("paid", "f8"),  # As in `smoothing_change`.
    ]
)
LOG = np.dtype([("ready", "f8"), ("leave", "f8")])
"""On each link of a route: when a car reaches its end, and when it gets its token."""


class Utilities(NamedTuple):
    """What a unit of each is worth to the driver, in utils."""

    harm: float
    money: float
    metre: float
    """Negative, if distance costs."""
    second: float
    """Her own delay is not in a test car's cost. Only smoothing needs its worth."""
    smoothing: float
    """The share of each quote that `chance_queues` replace."""


@part
def drive(
    ledger: Ledger, route: Indices, cars: Records, vehicle: Vehicle, utilities: Utilities, log: Records
) -> None:
    """Take test cars from the start of `route` to its end. Unless `log` is empty, it follows the last car."""
    metres = 0.0
    crowded = 0.0
    for car in cars:
        car.charged = 0
        car.paid = 0
        car.follower = NO_FOLLOWER
    unhindered = 0.0  # The seconds that all cars have driven since their times were last brought up to date.
    for step in range(len(route)):
        number = route[step]
        link = ledger.links[number]
        if step + 2 < len(route) and not ledger.links[route[step + 2]].left_out:
            for at in range(len(cars) // 2 % 6, len(cars), 6):
                preload(ledger, route[step + 2], cars[at].time + unhindered + 120)
        if step:
            crowded += crowding(link)
            metres += ledger.roads.metres[number] if utilities.metre else 0.0
        if step and link.varies:
            for car in cars:
                car.time += unhindered + 1
                car.cost += utilities.money * toll(ledger, number, car.time, route[step - 1], step == 1)
                car.time += seconds_to_drive(ledger, number, car.time, vehicle)
            unhindered = 0.0
        elif step:
            unhindered += 1 + seconds_to_drive(ledger, number, 0.0, vehicle)
        ready = cars[-1].time + unhindered
        if step == len(route) - 1:
            for car in cars:
                car.time = arrival(ledger, number, car.time + unhindered) if step else car.time
            unhindered = 0.0
        elif link.quiet:
            _pay_by_load(ledger, number, cars, unhindered, utilities)
        elif not link.left_out:
            _queue(ledger, number, cars, unhindered, vehicle, utilities)
            unhindered = 0.0
        if len(log):
            log[step].ready = ready
            log[step].leave = cars[-1].time + unhindered
    for car in cars:
        car.cost += utilities.harm * crowded - utilities.metre * metres


@inline
def _pay_by_load(ledger: Ledger, number: int, cars: Records, unhindered: float, utilities: Utilities) -> None:
    for car in cars:
        mean, car.paid = smoothing_change(ledger, number, car.time + unhindered, 0.0, car.paid)
        car.cost += utilities.second * mean
        car.charged = 0


@inline
def _queue(
    ledger: Ledger, number: int, cars: Records, unhindered: float, vehicle: Vehicle, utilities: Utilities
) -> None:
    """Let each car wait for its token, and pay for its harm."""
    seconds_per_harm = utilities.harm / utilities.second
    for car in cars:
        car.time += unhindered
        car.near = near(ledger, ledger.links[number], car.time)
        prefetch(ledger.entries, car.near)
    for car in cars:
        offer = quote_from(ledger, number, car.near, car.time, vehicle.flow_units)
        harm, car.charged = added_harm(offer, car.follower, car.charged)
        car.cost += utilities.harm * harm
        if utilities.smoothing:
            quoted = offer.leave - car.time + harm * seconds_per_harm
            change, car.paid = smoothing_change(ledger, number, car.time, quoted, car.paid)
            car.cost += utilities.smoothing * utilities.second * change
        car.time = offer.leave
        car.follower = offer.follower
