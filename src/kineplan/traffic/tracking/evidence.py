"""What observations say of a day's conditions: a few sums, beside the same sums on simulated days.

- `Totals`: the probes on all counted links, or the vehicles past all detectors, at one time after another.
  They tell the demand, and any shift of the peaks.
- `Timing`: how far from their planned times probes are seen on quiet streets. It tells the punctuality.

Each is a sum over persons, so it is about Gaussian. The same persons are probes all day, and one who is in a
jam is counted again and again. So the sums are correlated, by the persons whom they share on a simulated day.
"""

from typing import NamedTuple

import numpy as np

from kineplan.traffic.base.arrays import Floats, Offsets, Records
from kineplan.traffic.simulation.day import Day
from kineplan.traffic.tracking.ensemble import Ensemble

MOST_TOTALS = 500
"""Of each kind. Later ones would add little, at a cost that grows with their cube."""
MOST_PERSONS = 20_000
"""The covariance of the totals is taken from a sample of at most so many."""
MODEL_ERROR = 0.03
"""The share by which any sum may be off, even under the right conditions."""
QUIET_VOLUME = 12
"""The most cars a day on a link where a sighting can be matched with a planned passage."""
OFFSET_EDGES = 60 * np.array([-30, -15, -8, -4, -1.5, 1.5, 4, 8, 15, 30])
"""Sightings are classed by the seconds since the nearest planned passage."""
FEWEST_SIGHTINGS = 30
"""On quiet streets, before they count."""
_STRETCH = 2.0**24
"""Each link has a stretch of so many seconds on one axis of time."""


class Comparison(NamedTuple):
    """Some sums, as observed and as simulated."""

    observed: Floats
    simulated: Floats
    """A row for each simulated day."""
    shared: Floats
    """The covariance of what is observed, on a day like the first, through the persons in both sums."""
    alone: Floats
    """For each simulated day, the variance that each sum has besides."""

    def whitened(self, differences: Floats, day: int = 0) -> Floats:
        """Columns of differences in the sums, in units of the noise on one of the simulated days."""
        from scipy.linalg import solve_triangular

        root = np.linalg.cholesky(self.shared + np.diag(self.alone[day]))
        return solve_triangular(root, differences, lower=True)


class Record(NamedTuple):
    """An observation, without the links that have nothing."""

    time: float
    counted: np.ndarray
    """By link, as packed bits, whether its probes were counted."""
    links: Offsets
    probes: Floats
    detectors: Offsets
    volumes: Floats
    interval: Floats


class Totals:
    """One total for each time.

    Args:
        days: The simulated days.
        share: Of the vehicles, those that are observed.
    """

    def __init__(self, days: Ensemble, share: float) -> None:
        self._days = days
        self._share = share
        persons = len(days.scenario.population)
        self._stride = -(-persons // MOST_PERSONS)
        self._counted = np.zeros((persons // self._stride + 1, MOST_TOTALS), np.uint8)  # By person and time.
        self._in_both = np.zeros((MOST_TOTALS, MOST_TOTALS))
        self._observed: list[float] = []
        self._simulated: list[Floats] = []
        self._times: list[float] = []

    def add(self, time: float, observed: float, cars: Records) -> None:
        """Take a total, and the `CAR`s that it would count on the simulated days."""
        column = len(self._times)
        if column == MOST_TOTALS or not (observed or len(cars)):
            return
        persons = self._days.leg_person[cars["leg"][cars["member"] == 0]]
        sampled = persons[persons % self._stride == 0] // self._stride
        np.add.at(self._counted[:, column], sampled, 1)
        in_both = self._stride * self._counted[sampled, : column + 1].sum(axis=0)
        self._in_both[column, : column + 1] = self._in_both[: column + 1, column] = in_both
        self._observed.append(observed)
        self._simulated.append(np.bincount(cars["member"], minlength=len(self._days)) * self._days.demand)
        self._times.append(time)

    def comparison(self, until: float) -> Comparison | None:
        """Of the totals before a time; None if there is none."""
        count = int(np.searchsorted(self._times, until))
        if not count:
            return None
        observed = np.array(self._observed[:count])
        simulated = self._share * np.transpose(self._simulated[:count])
        larger = np.maximum(observed, simulated)
        # A surplus is of persons whom the first day lacks. It has its own Poisson noise.
        alone = (
            0.5 + (larger - simulated[0]).clip(0) + (0.1 + self._share) * larger + (MODEL_ERROR * larger) ** 2
        )
        shared = self._share * self._days.demand[0] * self._in_both[:count, :count]
        return Comparison(observed, simulated, shared, alone)


class Timetable:
    """When the cars of a punctual `day` pass its quiet streets."""

    def __init__(self, day: Day) -> None:
        links = day.plans.legs.route_links
        volume = np.bincount(links, minlength=len(day.scenario.network.link_ids))
        self.quiet = (volume > 0) & (volume <= QUIET_VOLUME)
        passed = self.quiet[links] & (day.left >= 0)
        self._passages = np.sort(np.append(_STRETCH * links[passed] + day.left[passed], [-np.inf, np.inf]))

    def classes(self, links: np.ndarray, time: float) -> Offsets:
        """For sightings on these links, their class by `OFFSET_EDGES`."""
        sightings = _STRETCH * links + time
        following = np.searchsorted(self._passages, sightings)
        late = sightings - self._passages[following - 1]
        early = self._passages[following] - sightings
        return np.searchsorted(OFFSET_EDGES, np.where(late < early, late, -early))


class Timing:
    """The shares of the sightings on quiet streets, by class of offset. The arguments are as for `Totals`."""

    def __init__(self, days: Ensemble, share: float, timetable: Timetable) -> None:
        self._days = days
        self._share = share
        self._timetable = timetable
        classes = len(OFFSET_EDGES) + 1
        self._observed = np.zeros(classes)
        self._simulated = np.zeros((len(days), classes))
        self._by_person = np.zeros((len(days.scenario.population), classes), np.float32)

    def add(self, time: float, links: Offsets, probes: Floats, cars: Records) -> None:
        """Take the `probes` on some `links`, and the `CAR`s that are counted on the simulated days."""
        quiet = self._timetable.quiet
        np.add.at(self._observed, self._timetable.classes(links[quiet[links]], time), probes[quiet[links]])
        cars = cars[quiet[cars["link"]]]
        classes = self._timetable.classes(cars["link"], time)
        np.add.at(self._simulated, (cars["member"], classes), 1)
        first = cars["member"] == 0
        self._by_person[self._days.leg_person[cars["leg"][first]], classes[first]] += 1

    def comparison(self) -> Comparison | None:
        """None while there are too few sightings."""
        sightings = self._simulated.sum(axis=1, keepdims=True)
        if min(self._observed.sum(), self._share * sightings.min()) < FEWEST_SIGHTINGS:
            return None
        observed = self._observed / self._observed.sum()
        simulated = self._simulated / sightings
        centring = np.eye(len(observed)) - simulated[0]
        products = centring.T @ (self._by_person.T @ self._by_person) @ centring
        shared = products / sightings[0] ** 2 * (1 + 1 / self._share)
        larger = np.maximum(observed, simulated)
        alone = (0.5 / self._observed.sum() + (larger - simulated[0]).clip(0)) / self._observed.sum()
        return Comparison(observed, simulated, shared, alone + (MODEL_ERROR * larger) ** 2)


class Evidence:
    """All the sums of some `records`. The other arguments are as for `Timing`."""

    def __init__(self, days: Ensemble, share: float, timetable: Timetable, records: list[Record]) -> None:
        self._days = days
        self._probes = Totals(days, share)
        self._volumes = Totals(days, 1.0)
        self._timing = Timing(days, share, timetable)
        for record in records:
            self.add(record)

    def add(self, record: Record) -> None:
        if record.counted.any():
            cars = self._days.positions(record.time)
            cars = cars[np.unpackbits(record.counted)[cars["link"]] > 0]
            self._probes.add(record.time, record.probes.sum(), cars)
            self._timing.add(record.time, record.links, record.probes, cars)
        if len(record.detectors):
            cars = self._days.exits(record.detectors, record.time - record.interval, record.time)
            self._volumes.add(record.time, record.volumes.sum(), cars)

    def comparisons(self, until: float) -> list[Comparison]:
        """Of each kind of sum that there is. Totals from `until` on are left out."""
        each = self._probes.comparison(until), self._volumes.comparison(until), self._timing.comparison()
        return [comparison for comparison in each if comparison is not None]
