"""Time-of-day link tolls that move selfish drivers towards the system optimum.

A toll has two parts, both read off the optimum's day. Where a link runs at capacity for long, it is the price
of its tokens (see `scarcity`). Everywhere, it is the mean harm that one more car does in the chance queues.
"""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kineplan.compiled import int64, lean_kernel
from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.traffic.day import Day
from kineplan.traffic.ledger import Ledger, added_harm, quote
from kineplan.traffic.planning.epochs import plan
from kineplan.traffic.planning.rounds import observing
from kineplan.traffic.planning.scarcity import balanced, scarcity
from kineplan.traffic.results import Result, finite_mean
from kineplan.traffic.scenario import Floats, Indices, LinkWindows, Plans, Scenario
from kineplan.traffic.scoring import scoring_rules
from kineplan.traffic.simulation import Simulation
from kineplan.traffic.sources import load

TOLLS_FILE = "tolls.xml"
SHORTEST_INTERVAL = 5
MANY_CARS = 15
"""A token price becomes a toll where so many cars pay it in one interval. Fewer would only dodge it."""
SMOOTHING = 1800.0
"""The seconds, as a standard deviation, over which harm is averaged."""
HARM_SHARE = 0.5
"""The share of the harm that is charged. To dodge the full amount, drivers lose more than it saves."""
RELAY = 0.85
"""How much of each follower's harm to the next counts. Below 1, a long queue is left to its token price."""
OFFSETS = np.array([-750.0, -550, -350, 350, 550, 750])
"""Each trip is imagined so many seconds off, clear of its own car."""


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
        return (
            (self.tolled.score_tolls_returned - self.equilibrium.mean_score) / gap if gap > 0.005 else np.nan
        )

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
                "mean_toll": finite_mean(day.tolls_paid),
            }
            for name, day in days.items()
        }

    def write_files(self, folder: Path) -> None:
        from kineplan.traffic import formats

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
    """Price the links by `interval` minutes, and try the prices on selfish drivers. They replace any tolls.

    The other arguments are those of `plan`, which runs three times. The trial has a seed of its own.
    """
    if not SHORTEST_INTERVAL <= interval <= 1440:
        raise InputError(f"interval must be from {SHORTEST_INTERVAL} to 1440 minutes, not {interval}.")
    free = replace(load(scenario), tolls=LinkWindows())
    money = _utility_of_money(free)
    run = partial(plan, epochs=epochs, max_shift=max_shift, threads=threads, progress=progress, assess=False)
    optimum = run(free, seed=seed).after
    everyone = np.ones(len(free.population), np.bool_)
    even = Simulation(free, balanced(observing(optimum).world, optimum, everyone), seed=seed).finish()
    tolls = _tolls(even, round(60 * interval), money)
    equilibrium = run(free, objective="user", seed=seed + 1).after
    tolled = run(replace(free, tolls=tolls), objective="user", seed=seed + 1).after
    if tolled.score_tolls_returned <= equilibrium.mean_score:
        tolls, tolled = LinkWindows(), equilibrium
    return TollResult(
        tolls, equilibrium, tolled, max(optimum, tolled, key=lambda day: day.score_tolls_returned)
    )


def _tolls(optimum: Day, seconds: int, money: float) -> LinkWindows:
    """Tolls in money, to the cent, that change only at multiples of `seconds`."""
    from scipy.ndimage import gaussian_filter1d

    scenario, found = optimum.scenario, scarcity(observing(optimum).world)
    periods = int(np.nanmax(optimum.arrival, initial=0) + OFFSETS.max()) // seconds + 1
    utils = np.zeros((len(scenario.network.link_ids), periods), np.float32)

    # A step must stay under the price throughout, or drivers would leave part of its time unused.
    legs = np.flatnonzero(found.link >= 0)
    entered = np.maximum(0, found.ready[legs] - scenario.network.drive_seconds[found.link[legs]])
    cell = found.link[legs], (entered // seconds).astype(int)
    np.add.at(utils, cell, 1)
    utils[cell] = np.where(utils[cell] >= MANY_CARS, np.inf, 0)
    np.minimum.at(utils, cell, found.price[legs])

    # Selfish drivers already allow for the car right behind.
    for sign, relay in ((1, RELAY), (-1, 0.0)):
        harm, cars = np.zeros((2, *utils.shape), np.float32)
        _sample_harm(
            observing(optimum, relay=relay).world.ledger,
            optimum.plans,
            optimum.departure,
            seconds,
            harm,
            cars,
        )
        harm, cars = (gaussian_filter1d(each, SMOOTHING / seconds) for each in (harm, cars))
        utils += sign * harm / (cars + 0.1) * HARM_SHARE
    return _as_windows(np.rint(np.maximum(utils, 0) * (100 / money)).astype(np.int32), seconds)


def _as_windows(cents: Indices, seconds: int) -> LinkWindows:
    """One window for each run of periods with the same toll."""
    padded = np.pad(cents, ((0, 0), (1, 1)))
    link, period = np.nonzero(np.diff(padded))
    charged = np.flatnonzero(amount := padded[link, period + 1] / 100)
    start, end = (period[edge].astype(float) * seconds for edge in (charged, charged + 1))
    return LinkWindows(link[charged].astype(np.int32), start, end, amount[charged])


def _utility_of_money(scenario: Scenario) -> float:
    """The mean over persons, which must be positive for a toll to move anyone."""
    rules = scoring_rules(scenario)
    if (money := float(rules.money[rules.group].mean())) <= 0:
        raise InputError(f"In {scenario.name} money is worth nothing. Set marginalUtilityOfMoney above 0.")
    return money


@lean_kernel
def _sample_harm(
    ledger: Ledger,
    plans: Plans,
    departure: Floats,
    seconds: int,
    harm: NDArray[np.float32],
    cars: NDArray[np.float32],
) -> None:
    """Add up, by link and period of entry, the harm that imagined cars do, and their number."""
    for leg in range(len(departure)):
        first, last = plans.route_first[leg], plans.route_first[leg + 1] - 1
        if first >= last or np.isnan(departure[leg]):
            continue
        for offset in OFFSETS:
            time, follower, paid = max(0.0, departure[leg] + offset), -1, 0.0
            for at in range(first, last):
                link, period = int64(plans.route_links[at]), min(int(time // seconds), harm.shape[1] - 1)
                offer = quote(ledger, link, time + ledger.pages[link].drive * (at > first))
                charged, paid = added_harm(offer, follower, paid)
                time, follower = offer.leave + 1, offer.follower
                harm[link, period] += charged
                cars[link, period] += 1
