"""Regions that agents must avoid, or pay to be in."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kineplan.errors import InputError
from kineplan.swarm.checks import Floats, number, numbers, positive, shaped

Flags = NDArray[np.bool_]


class Obstacle(ABC):
    """A region that costs `cost` for each unit of time inside it. The default, infinity, makes it solid.

    It stands only `during` (first, last) if that is given. If first equals last, it stands for that instant,
    and `cost` is paid once. `lower` and `upper` are the corners of a box around it.
    """

    def __init__(self, lower: Floats, upper: Floats, cost: float, during: ArrayLike | None) -> None:
        self.lower = lower
        self.upper = upper
        self.cost = number(cost, "cost", infinite=True)
        if self.cost < 0:
            raise InputError(f"An obstacle's cost cannot be negative, as {self.cost:g} is.")
        times = numbers((-math.inf, math.inf) if during is None else during, "during", infinite=True)
        self.first, self.last = shaped(times, "during", (2,)).tolist()
        if self.first > self.last:
            raise InputError(f"during must be [first, last] in that order, not {times.tolist()}.")

    @property
    def is_solid(self) -> bool:
        return self.cost == math.inf

    @abstractmethod
    def crosses(self, start: Floats, end: Floats) -> Flags:
        """Whether each straight line from `start` to `end` meets the region."""

    @abstractmethod
    def contains(self, points: Floats) -> Flags:
        """Whether each point, along the last axis, lies in the region."""

    @abstractmethod
    def grown(self, margin: float) -> "Obstacle":
        """The same obstacle, larger by `margin` on every side."""


class Box(Obstacle):
    """The region between two corners.

    lower, upper: the corners, whose coordinates may be infinite.
    cost: for each unit of time inside. The default, infinity, makes it solid.
    during: the first and last time at which it stands, by default always. See `Obstacle`.
    """

    def __init__(
        self, lower: ArrayLike, upper: ArrayLike, *, cost: float = math.inf, during: ArrayLike | None = None
    ) -> None:
        low, high = (numbers(*each, infinite=True).ravel() for each in ((lower, "lower"), (upper, "upper")))
        if not (low < shaped(high, "upper", low.shape)).all():
            raise InputError(
                f"A box's lower corner {low.tolist()} must lie below its upper, {high.tolist()}."
            )
        super().__init__(low, high, cost, during)

    def contains(self, points: Floats) -> Flags:
        return np.logical_and.reduce((points >= self.lower) & (points <= self.upper), -1)

    def crosses(self, start: Floats, end: Floats) -> Flags:
        with np.errstate(divide="ignore", invalid="ignore"):
            a = (self.lower - start) / (end - start)
            b = (self.upper - start) / (end - start)
        return np.fmin(a, b).max(-1, initial=0.0) <= np.fmax(a, b).min(-1, initial=1.0)

    def grown(self, margin: float) -> "Box":
        return Box(self.lower - margin, self.upper + margin, cost=self.cost, during=(self.first, self.last))


class Ball(Obstacle):
    """The region within `radius` of `centre`.

    cost: for each unit of time inside. The default, infinity, makes it solid.
    during: the first and last time at which it stands, by default always. See `Obstacle`.
    """

    def __init__(
        self, centre: ArrayLike, radius: float, *, cost: float = math.inf, during: ArrayLike | None = None
    ) -> None:
        self.centre = numbers(centre, "centre").ravel()
        self.radius = positive(radius, "radius")
        super().__init__(self.centre - self.radius, self.centre + self.radius, cost, during)

    def contains(self, points: Floats) -> Flags:
        return _dot(points - self.centre, points - self.centre) <= self.radius**2

    def crosses(self, start: Floats, end: Floats) -> Flags:
        move = end - start
        nearest = np.clip(_dot(self.centre - start, move) / np.maximum(_dot(move, move), 1e-200), 0, 1)
        return self.contains(start + nearest[..., None] * move)

    def grown(self, margin: float) -> "Ball":
        return Ball(self.centre, self.radius + margin, cost=self.cost, during=(self.first, self.last))


class Terrain:
    """All the obstacles that one agent faces."""

    def __init__(self, obstacles: Iterable[Obstacle]) -> None:
        self.obstacles = tuple(obstacles)
        self.changes = sorted({time for each in self.obstacles for time in (each.first, each.last)})

    def standing(self, time: float) -> Iterator[Obstacle]:
        """The obstacles that last, and stand at `time`."""
        return (each for each in self.obstacles if each.first <= time < each.last)

    def instant(self, time: float) -> list[Obstacle]:
        """The obstacles that stand only at `time`."""
        return [each for each in self.obstacles if each.first == time == each.last]

    def passage(self, start: Floats, end: Floats, first: float, last: float) -> tuple[Floats, Flags]:
        """The finite costs of straight moves between two times, and which of them hit something solid."""
        cost = np.zeros(end.shape[:-1])
        hit = np.zeros(end.shape[:-1], bool)
        for each in self.standing((first + last) / 2):
            if each.is_solid:
                hit |= each.crosses(start, end)
            else:
                cost += each.cost * (last - first) * (0.5 * each.contains(start) + 0.5 * each.contains(end))
        for each in self.instant(last):
            if each.is_solid:
                hit |= each.contains(end)
            else:
                cost += each.cost * each.contains(end)
        return cost, hit

    def timeline(self, first: float, last: float, step: float) -> Floats:
        """Times at most `step` apart, which include each moment when an obstacle comes or goes."""
        marks = [first, *(time for time in self.changes if first < time < last), last]
        pieces = [
            np.linspace(a, b, max(1, math.ceil((b - a) / step - 1e-9)), False) for a, b in pairwise(marks)
        ]
        return np.concatenate([*pieces, [last]])


def _dot(a: Floats, b: Floats) -> Floats:
    return np.einsum("...i,...i->...", a, b)
