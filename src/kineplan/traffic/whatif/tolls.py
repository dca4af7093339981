"""Time-of-day link tolls that move selfish drivers towards the system optimum.

A toll has two parts, both read off the optimum's day. Where a link runs at capacity for long, it is the price
of its tokens (see `planning.token_prices`). Everywhere, it is the mean harm that one more car does in the
chance queues.
"""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kineplan.compiled import lean_kernel
from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.traffic import formats
from kineplan.traffic.base.arrays import Floats, Indices, Records
from kineplan.traffic.loading import load
from kineplan.traffic.model.passages import Passages
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.windows import LinkWindows
from kineplan.traffic.planning.choice.planner import fitted_to
from kineplan.traffic.planning.plan import plan
from kineplan.traffic.planning.token_prices import balanced, token_prices
from kineplan.traffic.results import Result
from kineplan.traffic.routing.ledger import Ledger, Vehicle
from kineplan.traffic.routing.route_costs import LOG, TEST_CAR, Utilities, drive
from kineplan.traffic.scoring.rules import scoring_rules
from kineplan.traffic.simulation.day import Day
from kineplan.traffic.simulation.simulator import Simulation

TOLLS_FILE = "tolls.xml"
SHORTEST_INTERVAL = 5
"""Minutes."""
MANY_CARS = 15
"""A token price becomes a toll where so many cars pay it in one interval. Fewer would only dodge it."""
SMOOTHING = 1800.0
"""The seconds, as a standard deviation, over which harm is averaged."""
HARM_SHARE = 0.5
"""The share of the harm that is charged. To dodge the full amount, drivers lose more than it saves."""
KNOCK_ON = 0.85
"""How much of each follower's harm to the next counts. Below 1, a long queue is left to its token price."""
OFFSETS = np.array([-750.0, -550, -350, 350, 550, 750])
"""Test cars drive each route so many seconds off, clear of its own car."""


@dataclass(frozen=True, eq=False, repr=False)
class TollResult(Result):
    """Tolls, and the days that show what they do."""

    tolls: LinkWindows
    """Empty if the prices found did no good."""
    equilibrium: Day
    """Selfish drivers with no tolls."""
    tolled: Day
    """Selfish drivers under the tolls."""
    optimum: Day

    @property
    def scenario(self) -> Scenario:
        return self.optimum.scenario

    @property
    def gap_closed(self) -> float:
        """The share of the way from the equilibrium's score to the optimum's, with payments returned."""
        gap = self.optimum.mean_score - self.equilibrium.mean_score
        gain = self.tolled.score_tolls_returned - self.equilibrium.mean_score
        return gain / gap if gap > 0.005 else np.nan

    @property
    def summary(self) -> dict[str, Any]:
        return {**self.tolled.summary, "gap_closed": self.gap_closed, **self.figures()}

    def figures(self) -> dict[str, dict[str, Any]]:
        days = {"equilibrium": self.equilibrium, "tolled": self.tolled, "optimum": self.optimum}
        return {
            name: {
                "score_tolls_returned": day.score_tolls_returned,
                "mean_trip_min": day.mean_trip_min,
                "unfinished_trips": day.unfinished_trips,
                "mean_toll": day.mean_by_person(day.tolls_paid),
            }
            for name, day in days.items()
        }

    def write_files(self, folder: Path) -> None:
        formats.write_tolls(self.tolls, self.scenario.network, folder / TOLLS_FILE)


def design_tolls(
    scenario: Scenario | StrPath = "synthtown",
    *,
    interval: float = SHORTEST_INTERVAL,
    epochs: int = 20,
    max_shift: float | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = True,
) -> TollResult:
    """Price the links, and try the prices on selfish drivers. `plan` runs three times.

    Args:
        scenario: A scenario, or what `load` takes. The new tolls replace any that it has.
        interval: The minutes for which each price holds.
        epochs: As for `plan`, and so are `max_shift`, `threads` and `progress`.
        seed: That of the optimum. The trial has the next.
    """
    if not SHORTEST_INTERVAL <= interval <= 1440:
        raise InputError(f"interval must be from {SHORTEST_INTERVAL} to 1440 minutes, not {interval}.")
    free = replace(load(scenario, threads=threads), tolls=LinkWindows())
    money = _utility_of_money(free)
    run = partial(plan, epochs=epochs, max_shift=max_shift, threads=threads, progress=progress, assess=False)
    optimum = run(free, seed=seed).after
    everyone = np.ones(len(free.population), np.bool_)
    even = Simulation(free, balanced(fitted_to(optimum).context, optimum, everyone), seed=seed).finish()
    tolls = _tolls(even, round(60 * interval), money)
    equilibrium = run(free, objective="user", seed=seed + 1).after
    tolled = run(replace(free, tolls=tolls), objective="user", seed=seed + 1).after
    if tolled.score_tolls_returned <= equilibrium.mean_score:
        tolls = LinkWindows()
        tolled = equilibrium
    best = max(optimum, tolled, key=lambda day: day.score_tolls_returned)
    return TollResult(tolls, equilibrium, tolled, best)


def _tolls(optimum: Day, seconds: int, money: float) -> LinkWindows:
    """Tolls in money, to the cent, that change only at multiples of `seconds`."""
    periods = int(np.nanmax(optimum.leg_arrival, initial=0) + OFFSETS.max()) // seconds + 1
    utils = _token_price_by_period(optimum, seconds, periods)
    utils += HARM_SHARE * _mean_harm(optimum, seconds, periods, KNOCK_ON)
    # Drivers allow for the car right behind.
    utils -= HARM_SHARE * _mean_harm(optimum, seconds, periods, 0.0)
    return _as_windows(np.rint(np.maximum(utils, 0) * (100 / money)).astype(np.int32), seconds)


def _token_price_by_period(optimum: Day, seconds: int, periods: int) -> NDArray[np.float32]:
    """By link and period of entry, the least price. A higher toll would leave part of the period unused."""
    network = optimum.scenario.network
    found = token_prices(fitted_to(optimum).context)
    legs = np.flatnonzero(found.link >= 0)
    entered = np.maximum(0, found.ready[legs] - network.drive_seconds[found.link[legs]])
    cell = found.link[legs], np.minimum(entered // seconds, periods - 1).astype(int)
    cars = np.zeros((len(network.link_ids), periods), np.int32)
    np.add.at(cars, cell, 1)
    utils = np.where(cars >= MANY_CARS, np.float32(np.inf), np.float32(0))
    np.minimum.at(utils, cell, found.price[legs])
    return utils


def _mean_harm(optimum: Day, seconds: int, periods: int, knock_on: float) -> Floats:
    """By link and period of entry, the harm that one more car does, smoothed over time."""
    from scipy.ndimage import gaussian_filter1d

    ledger = fitted_to(optimum, knock_on=knock_on).keeper.ledger
    sums = np.zeros((2, len(ledger.links), periods), np.float32)
    log = np.zeros(np.diff(optimum.plans.legs.route_first).max(initial=0), LOG)
    _add_test_drives(ledger, optimum.passages, seconds, np.zeros(1, TEST_CAR), log, sums)
    harm, cars = gaussian_filter1d(sums, SMOOTHING / seconds)
    return harm / (cars + 0.1)


def _as_windows(cents: Indices, seconds: int) -> LinkWindows:
    """One window for each run of periods with the same toll."""
    padded = np.pad(cents, ((0, 0), (1, 1)))
    link, period = np.nonzero(np.diff(padded))
    amount = padded[link, period + 1] / 100
    charged = np.flatnonzero(amount)
    time = period.astype(float) * seconds
    return LinkWindows(link[charged].astype(np.int32), time[charged], time[charged + 1], amount[charged])


def _utility_of_money(scenario: Scenario) -> float:
    """The mean over persons, which must be positive for a toll to move anyone."""
    money = float(scoring_rules(scenario).money.mean())
    if money <= 0:
        raise InputError(f"In {scenario.name} money is worth nothing. Set marginalUtilityOfMoney above 0.")
    return money


@lean_kernel
def _add_test_drives(
    ledger: Ledger, day: Passages, seconds: int, car: Records, log: Records, sums: NDArray[np.float32]
) -> None:
    """Add up, by link and period of entry, the harm that test cars do, and their number."""
    for leg in range(len(day.leg_departure)):
        route = day.route_links[day.route_first[leg] : day.route_first[leg + 1]]
        if np.isnan(day.leg_departure[leg]):
            continue
        for offset in OFFSETS:
            entered = car[0].time = max(0.0, day.leg_departure[leg] + offset)
            drive(ledger, route, car, Vehicle(day.top_speed[leg], 1.0, 1), Utilities(0.0, 0.0, 0.0), log)
            for step in range(len(route) - 1):
                period = min(int(entered // seconds), sums.shape[2] - 1)
                sums[0, route[step], period] += log[step].harm
                sums[1, route[step], period] += 1
                entered = log[step].leave + 1
