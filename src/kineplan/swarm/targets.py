"""How targets move: at a constant velocity, or through timed waypoints."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from kineplan.errors import InputError, errors_at
from kineplan.swarm import checks
from kineplan.swarm.checks import Floats


class Waypoints:
    """The path of a target: from its place at time 0, in straight legs of constant speed. Then it stands.

    target: its number, from 0.
    times: when it passes each waypoint, in rising order. They may go on past the horizon.
    places: a row of coordinates for each time. In one dimension, it may be a flat list.
    """

    def __init__(self, target: int, times: ArrayLike, places: ArrayLike) -> None:
        self.target = checks.whole(target, "target", 0, checks.MAX_TARGETS - 1)
        self.times = np.atleast_1d(checks.numbers(times, "times"))
        if self.times.ndim > 1 or self.times[0] < 0 or (np.diff(self.times) <= 0).any():
            raise InputError(f"times must be a rising list that starts at 0 or later, not {times!r:.60}.")
        self.places = checks.numbers(places, "places")
        if self.places.ndim < 2:
            self.places = self.places.reshape((1, -1) if len(self.times) == 1 else (-1, 1))
        if self.places.ndim > 2 or len(self.places) != len(self.times):
            raise InputError(
                f"places must have a row of coordinates for each of the {len(self.times)} times. It has the "
                f"shape {np.shape(places)}."
            )

    def starting_at(self, start: Floats) -> "Waypoints":
        """The same path with its place at time 0, which is `start`."""
        if self.places.shape[1] != len(start):
            raise InputError(
                f"A place has {self.places.shape[1]} coordinates, and a target has {len(start)}."
            )
        if self.times[0] > 0:
            return Waypoints(self.target, np.append(0.0, self.times), np.vstack([start, self.places]))
        if not np.allclose(self.places[0], start, rtol=1e-9, atol=0):
            raise InputError(
                f"The place at time 0 is {self.places[0].tolist()}, but `targets` has {start.tolist()} for "
                f"target {self.target}. Make them the same."
            )
        return self

    def place_at(self, time: float) -> Floats:
        return np.array([np.interp(time, self.times, coordinate) for coordinate in self.places.T])

    def velocity_before(self, time: float) -> Floats:
        """The velocity on the leg that leads to the place at `time`, which is later than the first time."""
        end = np.searchsorted(self.times, time)
        if end == len(self.times):
            return np.zeros(self.places.shape[1])
        return (self.places[end] - self.places[end - 1]) / (self.times[end] - self.times[end - 1])


class Tracks:
    """Where all the targets are at each time.

    starts, velocities: a row for each target.
    waypoints: the paths of those that have no constant velocity.
    """

    def __init__(self, starts: Floats, velocities: Floats, waypoints: Iterable[Waypoints]) -> None:
        self._starts = starts
        self._velocities = velocities
        self._paths: dict[int, Waypoints] = {}
        for number, path in enumerate(waypoints if isinstance(waypoints, Iterable) else [waypoints], 1):
            if not isinstance(path, Waypoints):
                raise InputError(f"waypoints must hold Waypoints(target, times, places), not {path!r:.60}.")
            with errors_at(f"Waypoints no. {number}"):
                target = checks.whole(path.target, "target", 0, len(starts) - 1)
                if target in self._paths:
                    raise InputError(f"Target {target} has waypoints already. Give all of them in one list.")
                if velocities[target].any():
                    raise InputError(
                        f"Target {target} has a target_velocity too. List one for each target, with zeros "
                        "for this one."
                    )
                self._paths[target] = path.starting_at(starts[target])

    def places_at(self, time: float) -> Floats:
        """A row for each target."""
        places = self._starts + time * self._velocities
        for target, path in self._paths.items():
            places[target] = path.place_at(time)
        return places

    def velocities_before(self, time: float) -> Floats:
        """The velocity with which each target gets to its place at `time`, which is above 0."""
        velocities = self._velocities.copy()
        for target, path in self._paths.items():
            velocities[target] = path.velocity_before(time)
        return velocities

    def lines_until(self, time: float) -> list[Floats]:
        """For each target, the corners of its track from time 0 to `time`."""
        lines = list(np.stack([self._starts, self.places_at(time)], 1))
        for target, path in self._paths.items():
            lines[target] = np.vstack([path.places[path.times < time], path.place_at(time)])
        return lines
