"""Link prices that follow the queues of a search under way.

One more vehicle delays those behind it. In a queue with a mean wait W, at a link that runs at a share ρ of
its capacity, they lose W / (1 - ρ) in all. That is exact for arrivals by chance. In a standing queue it is
large, so the price there keeps rising until the queue is nearly gone, as Vickrey's does.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from kineplan.errors import InputError
from kineplan.traffic.coevolution.mean_times import added_waits
from kineplan.traffic.coevolution.search import Coevolution
from kineplan.traffic.model.links import link_parameters
from kineplan.traffic.model.passages import Passages
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.windows import LinkWindows
from kineplan.traffic.scoring.rules import scoring_rules, usual_values_of_time

DAYS_PER_STEP = 5
"""Prices move after so many iterations, by the mean queues of those."""
FIRST_SHARE = 0.15
"""Of the iterations. Until then the queues are those of the given plans, which may be far from any rest."""
STEP = 0.15
"""The share of the way to the harm by which a price moves."""
MOST_LOAD = 0.9
SMOOTHING = 1800.0
"""The seconds, as a standard deviation, over which queues are averaged where few vehicles pass."""
FEW_VEHICLES = 10.0
"""In one interval and day. With so many, the interval's own queue weighs the same as that average."""
SECONDS_PER_UNIT = 15.0
"""Prices are multiples of what so much time is worth, which keeps the scheme short."""


def adapted_tolls(search: Coevolution, seconds: int, advance: Callable[[float], None]) -> LinkWindows:
    """Step through a search while new plans are tried, and return its last tolls.

    Each holds for `seconds`.
    """
    scenario = search.scenario
    per_second = money_per_second(scenario)
    prices = np.zeros((len(scenario.network.link_ids), 0), np.float32)
    last = search.schedule.last_innovation
    while search.iteration < last:
        days = []
        for _ in range(min(DAYS_PER_STEP, last - search.iteration)):
            search.advance()
            days.append(search.state.day.passages)
            advance(1)
        if search.iteration >= FIRST_SHARE * last:
            links, harm = _harm(scenario, days, seconds)
            prices = np.pad(prices, ((0, 0), (0, max(0, harm.shape[1] - prices.shape[1]))))
            prices *= 1 - STEP
            prices[links, : harm.shape[1]] += STEP * harm
            search.set_tolls(_as_windows(prices, seconds, per_second))
    return search.scenario.tolls


def money_per_second(scenario: Scenario) -> float:
    """What the usual driver would pay to save a second."""
    money = float(scoring_rules(scenario).money.mean())
    if money <= 0:
        raise InputError(f"In {scenario.name} money is worth nothing. Set marginalUtilityOfMoney above 0.")
    return float(usual_values_of_time(scenario)[scenario.population.group].mean()) / money


def _harm(scenario: Scenario, days: list[Passages], seconds: int) -> tuple[np.ndarray, NDArray[np.float32]]:
    """The links with a queue and, by link and interval of entry, the seconds that one more car costs."""
    from scipy.ndimage import gaussian_filter1d

    column, sums = added_waits(days, seconds)
    links = np.flatnonzero(column)
    waited, vehicles = np.ascontiguousarray(sums[:, 1:].T) / len(days)
    usual_waited, usual_vehicles = gaussian_filter1d([waited, vehicles], SMOOTHING / seconds, truncate=2.5)
    weight = usual_vehicles / (usual_vehicles + FEW_VEHICLES)
    waited = weight * waited + (1 - weight) * usual_waited
    vehicles = weight * vehicles + (1 - weight) * usual_vehicles
    load = np.minimum(vehicles * link_parameters(scenario).headway[links, None] / seconds, MOST_LOAD)
    return links, waited / (vehicles + 0.02) / (1 - load)


def _as_windows(prices: NDArray[np.float32], seconds: int, per_second: float) -> LinkWindows:
    """Prices in seconds as tolls, with one window for each run of intervals that have the same."""
    links = np.flatnonzero(prices.max(axis=1) > SECONDS_PER_UNIT / 2)
    units = np.pad(np.rint(prices[links] / SECONDS_PER_UNIT).astype(np.int32), ((0, 0), (1, 1)))
    row, interval = np.nonzero(np.diff(units))
    amount = np.round(units[row, interval + 1] * SECONDS_PER_UNIT * per_second, 2)
    charged = np.flatnonzero(amount)
    time = interval.astype(float) * seconds
    return LinkWindows(
        links[row[charged]].astype(np.int32), time[charged], time[charged + 1], amount[charged]
    )
