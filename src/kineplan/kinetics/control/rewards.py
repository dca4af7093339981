"""What policy search maximises (equation 6), on a grid of times, with its derivatives."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kineplan.errors import InputError
from kineplan.kinetics.control.controls import Controls
from kineplan.kinetics.models.checks import require
from kineplan.kinetics.models.expressions import Tree, evaluate, names
from kineplan.kinetics.models.model import Model
from kineplan.kinetics.models.schedule import Schedule

Reward = str | Mapping[str, float | Schedule]


class Objective:
    """∫ γ^t (reward − cost) dt + γ^T final reward, by the trapezoid rule in the state.

    Arrays by *interval* have one more entry than the grid has intervals: the last is the final reward's.
    """

    def __init__(self, model: Model, reward: Reward, cost: str, final: str, discount: float) -> None:
        self._weights = {} if isinstance(reward, str) else dict(reward)
        for name in self._weights.keys() - model.structure.column.keys():
            require(name, model.columns, "a species of the model")
        self._running = ("-", model.formula(reward) if isinstance(reward, str) else 0.0, model.formula(cost))
        self._final = model.formula(final)
        self._column = model.structure.column
        self._discount = discount
        self.names = names(("+", self._running, self._final))
        if hidden := model.control_species & (self.names | self._weights.keys()):
            raise InputError(f"{min(hidden)} is a control species, so it cannot be rewarded.")

    def lay_out(self, model: Model, times: np.ndarray) -> np.ndarray:
        """Fix the grid: `times`, and every step of a schedule among them."""
        sources: list[Any] = [model, *(w for w in self._weights.values() if isinstance(w, Schedule))]
        steps = [source.changes(times[0], times[-1]) for source in sources]
        self.grid = grid = np.unique(np.concatenate([times, *steps]))
        self._middles = (grid[:-1] + grid[1:]) / 2
        self._linear = np.zeros((len(grid) - 1, model.structure.width))
        for name, weight in self._weights.items():
            self._linear[:, self._column[name]] = (
                weight(grid[:-1]) if isinstance(weight, Schedule) else weight
            )
        elapsed = np.append(self._middles, grid[-1]) - grid[0]
        self._worth = np.append(np.diff(grid), 1.0) * self._discount**elapsed
        return grid

    def _given(self, model: Model) -> dict[str, Any]:
        values = model.values(self.grid[:-1]) | {"time": self._middles}
        return {name: np.ravel(values[name]) for name in self.names if name not in self._column}

    def _formulas(
        self, given: dict[str, Any], states: np.ndarray, shift: tuple[str, float] = ("", 0)
    ) -> np.ndarray:
        """Paths × intervals of the expressions' mean values, with one species shifted if asked."""

        def at(tree: Tree, nodes: slice, values: dict[str, Any]) -> np.ndarray:
            for name in self.names & self._column.keys():
                counts = states[:, nodes, self._column[name]]
                values = values | {name: counts + shift[1] if name == shift[0] else counts}
            return np.broadcast_to(evaluate(tree, values), states[:, nodes].shape[:2])

        running = (at(self._running, slice(-1), given) + at(self._running, slice(1, None), given)) / 2
        last = {name: value[-1] for name, value in given.items()} | {"time": self.grid[-1]}
        return np.hstack([running, at(self._final, slice(-1, None), last)])

    def earned(self, model: Model, states: np.ndarray, *, shifted: bool = False) -> np.ndarray:
        """Paths × intervals. If `shifted`, a constant is added to the reward that leaves none negative."""
        rate = self._formulas(self._given(model), states)
        for nodes in (slice(-1), slice(1, None)) if self._weights else ():
            rate[:, :-1] += np.einsum("kjm,jm->kj", states[:, nodes], self._linear) / 2
        if not np.isfinite(rate).all():
            time = self.grid[np.argwhere(~np.isfinite(rate))[0, 1]]
            raise InputError(f"The reward is undefined or infinite on some run near time {time:g}.")
        if shifted:
            rate[:, :-1] -= min(0, rate[:, :-1].min())
            rate[:, -1] -= min(0, rate[:, -1].min())
        return rate * self._worth

    def marginal(self, model: Model, states: np.ndarray) -> np.ndarray:
        """Intervals × state: the mean reward for one more individual."""
        given = self._given(model)
        slope = np.vstack([self._linear, np.zeros(self._linear.shape[1])])
        for name in self.names & self._column.keys():
            with np.errstate(invalid="ignore"):
                more = self._formulas(given, states, (name, 0.5))
                rise = more - self._formulas(given, states, (name, -0.5))
            slope[:, self._column[name]] += np.where(np.isfinite(rise), rise, 0).mean(axis=0)
        return slope * self._worth[:, None]

    def direct(self, model: Model, controls: Controls, values: np.ndarray, states: np.ndarray) -> np.ndarray:
        """The derivative by each control value with the paths held fixed: that of costs on the rates."""
        given = self._given(model)
        slope = np.zeros(len(values))
        for name, entries, step in controls.nudges(values, self.grid[:-1]):
            if name in self.names:
                nudged = self._formulas(given | {name: given[name] + step[:, 0]}, states)
                rise = nudged - self._formulas(given, states)
                entries, step = (np.append(column, column[-1]) for column in (entries, step))
                slope += np.bincount(entries, rise.mean(axis=0) * self._worth / step, len(values))
        return slope
