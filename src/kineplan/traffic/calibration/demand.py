"""Fitting the level of demand: a weight for each person, which becomes a number of copies of her.

The logarithm of a weight is a sum of effects: of the whole city, of the districts that hold her origin, of
the hour at which she sets out, of both together, and of herself. Districts come in several sizes, each half
of a larger one. The effects are those of a Poisson regression of the counts on who passes them.

All effects but the first are pulled towards 0, so that a district which no count sees keeps its neighbours'
level. How hard they are pulled is chosen by cross-validation, among the stations that are fitted.
"""

from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from kineplan.traffic.base.arrays import Floats, Offsets
from kineplan.traffic.model.counts import Counts
from kineplan.traffic.model.sampling import select_persons
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.records.count_fit import passes
from kineplan.traffic.simulation.day import Day

if TYPE_CHECKING:
    import pandas as pd

FEWEST_PERSONS = 50
"""In a district."""
MOST_HALVINGS = 8
"""Of the city, for the smallest districts."""
LISTED_HALVINGS = 4
"""For the districts whose changes are listed."""
SHARED_SPREADS = (0.02, 0.07, 0.2)
"""The standard deviations to choose from, for the effects of districts and hours."""
OWN_SPREADS = (0.02, 0.15, 0.4)
"""And for a person's own."""
FOLDS = 3
LARGEST_WEIGHT = 5.0
"""Its inverse is the least."""
STRAY_VEHICLES = 0.5
"""Simulated ones. They are added to every volume, so that a count which nobody passes is possible."""


def with_fitted_demand(
    scenario: Scenario, day: Day, counts: Counts, seed: int
) -> tuple[Scenario, "pd.DataFrame"]:
    """The scenario with persons copied and dropped; and how many it had and has, by district and hour.

    Args:
        scenario: With the plans at which its persons have come to rest.
        day: A day of those plans.
        counts: Those to fit, with their scale.
        seed: For the folds, and for who is copied or dropped.
    """
    import pandas as pd

    people = scenario.population
    random = np.random.default_rng([seed, 11])
    x, y = (np.nan_to_num(people.of_first_activity(each)) for each in (people.x, people.y))
    hour = np.nan_to_num(people.of_first_activity(day.departure) // 3600, nan=-1).astype(np.int64)
    districts = _districts(x, y)
    large = districts[: LISTED_HALVINGS + 1]
    with_hour = [district * (hour.max() + 2) + hour + 1 for district in large[::2]]
    regression = _Regression(day, counts, [*districts, *with_hour])
    weights = regression.weights(np.ones(len(counts), np.bool_), *regression.validated_spreads(random))
    # Rounding errors are handed on from neighbour to neighbour, so each district gets its due.
    order = np.lexsort([districts[-1], hour, large[-1]])
    copies = np.empty(len(people), np.int64)
    copies[order] = np.diff(np.floor(np.cumsum(weights[order]) + random.random()), prepend=0)
    table = pd.DataFrame({"district": large[-1] + 1, "hour": hour, "x": x, "y": y, "copies": copies})
    groups = table[hour >= 0].groupby(["district", "hour"])
    changes = groups.agg(x=("x", "mean"), y=("y", "mean"), before=("copies", "size"), after=("copies", "sum"))
    return select_persons(scenario, np.repeat(np.arange(len(people)), copies)), changes.reset_index()


class _Regression:
    """Of `counts` on the persons who pass them on a `day`. Each of `groups` has a number for each person."""

    def __init__(self, day: Day, counts: Counts, groups: list[Offsets]) -> None:
        from scipy.sparse import csr_array

        self._links = counts.link_numbers(day.scenario.network)
        self._wanted = counts.volume / counts.scale_under(day.scenario.settings)
        self._groups = [np.unique(each, return_inverse=True)[1] for each in groups]
        row, leg = passes(day, counts, self._links)
        shape = len(counts), len(day.score)
        self._passes = csr_array((np.ones(len(row)), (row, day.leg_person[leg])), shape=shape)

    def validated_spreads(self, random: np.random.Generator) -> tuple[float, float]:
        """The arguments of `weights` that best predict the stations which are left out in turn."""
        stations, station = np.unique(self._links, return_inverse=True)
        if len(stations) < FOLDS:
            return SHARED_SPREADS[0], OWN_SPREADS[0]
        fold = random.permutation(len(stations))[station] % FOLDS

        def error(spreads: tuple[float, float]) -> float:
            squares = 0.0
            for left_out in (fold == number for number in range(FOLDS)):
                volumes = self._passes @ self.weights(~left_out, *spreads)
                squares += np.sum((volumes - self._wanted)[left_out] ** 2)
            return squares

        return min(product(SHARED_SPREADS, OWN_SPREADS), key=error)

    def weights(self, rows: np.ndarray, shared_spread: float, own_spread: float) -> Floats:
        """The weights that are most probable, given some rows of the counts."""
        from scipy.optimize import minimize
        from scipy.sparse import csr_array, eye_array, hstack

        persons = np.arange(self._passes.shape[1])
        # The first group is the whole city, whose level is nearly free.
        spreads = [0.5, *[shared_spread] * (len(self._groups) - 1)]
        columns = [
            csr_array((np.full(len(persons), spread), (persons, group)))
            for spread, group in zip(spreads, self._groups, strict=True)
        ]
        effects = hstack([*columns, own_spread * eye_array(len(persons))], format="csr")
        passed = self._passes[np.flatnonzero(rows)]
        wanted = self._wanted[rows] + STRAY_VEHICLES
        # Each effect is searched for in units of about its own standard error.
        curvature = (passed @ effects).power(2).T @ (1 / (passed.sum(axis=1) + STRAY_VEHICLES))
        unit = 1 / np.sqrt(1 + curvature)

        def weights_of(scaled: Floats) -> Floats:
            return np.exp((effects @ (unit * scaled)).clip(-10, 10))

        def loss(scaled: Floats) -> tuple[float, Floats]:
            weights = weights_of(scaled)
            volumes = passed @ weights + STRAY_VEHICLES
            deviance = np.sum(volumes - wanted - wanted * np.log(volumes / wanted))
            slope = effects.T @ (weights * (passed.T @ (1 - wanted / volumes)))
            return deviance + np.sum((unit * scaled) ** 2) / 2, unit * (slope + unit * scaled)

        best = minimize(loss, np.zeros(len(unit)), jac=True, method="L-BFGS-B", options={"maxiter": 80})
        return weights_of(best.x).clip(1 / LARGEST_WEIGHT, LARGEST_WEIGHT)


def _districts(x: Floats, y: Floats) -> list[Offsets]:
    """Each person's district, from the whole city down. Each is cut in two across its longer side."""
    districts = [np.zeros(len(x), np.int64)]
    while len(districts) <= MOST_HALVINGS and len(x) >> len(districts) >= FEWEST_PERSONS:
        halves = 2 * districts[-1]
        for district in np.unique(districts[-1]):
            persons = np.flatnonzero(districts[-1] == district)
            along = max(x[persons], y[persons], key=np.std)
            halves[persons] += along > np.median(along)
        districts.append(halves)
    return districts
