"""Algorithm 2: the rate constants that maximise the expected reward.

An epoch samples paths under the present rates (the E-step), then moves the rates (the M-step), in one of two
ways. "paper" is equation 18: events ÷ exposure, each weighted by the reward that follows. Its step shrinks
like 1/N with N agents. "messages", the default, gives each event its own credit (see `messages.py`) and steps
along the sign of the gradient, further each time that the sign stays the same (Rprop).
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from kineplan.errors import InputError
from kineplan.kinetics.control.messages import gradient, to_go
from kineplan.kinetics.control.rewards import Objective, Reward
from kineplan.kinetics.inference.free_parameters import Chosen, Controls
from kineplan.kinetics.inference.particle_filter import ParticleFilter
from kineplan.kinetics.inference.path_samples import History, Sample, conditioned_paths, free_paths
from kineplan.kinetics.models.model import Initial, Model, require
from kineplan.kinetics.models.schedule import Schedule
from kineplan.kinetics.simulation import runner
from kineplan.kinetics.simulation.ensembles import Ensemble, Moments, time_grid
from kineplan.kinetics.simulation.late_progress import late_progress_bar

if TYPE_CHECKING:
    import pandas as pd

NEGLIGIBLE = 1e-4  # A discounted horizon ends where rewards are worth this share.
FIRST_STEP, LONGEST_STEP = 0.5, 2.0  # In log rate, or in quarters of the range.


@dataclass(frozen=True, repr=False)
class Policy:
    """The optimised `model` and `parameters`. Each history has an entry for the start and for each epoch."""

    model: Model
    parameters: dict[str, Any]
    epoch: int  # Whose rates these are: the last, unless an earlier one was clearly better.
    parameter_history: list[dict[str, Any]]
    rewards: np.ndarray
    standard_errors: np.ndarray
    before: Moments
    after: Moments
    seed: int

    def __repr__(self) -> str:
        error = self.standard_errors[self.epoch]
        return f"<Policy with reward {self.reward:.6g} ± {error:.2g}, from {self.rewards[0]:.6g}>"

    @property
    def reward(self) -> float:
        return float(self.rewards[self.epoch])

    def table(self) -> "pd.DataFrame":
        return parameter_table(self.parameters, self.model)


def optimize(
    model: Model,
    controls: Chosen,
    reward: Reward = "0",
    until: float | None = None,
    *,
    cost: str = "0",
    final_reward: str = "0",
    discount: float = 1.0,
    update: str = "messages",
    history: History | None = None,
    epochs: int = 20,
    runs: int | None = None,
    steps: int = 200,
    seed: runner.Seed = None,
    start: float = 0.0,
    initial: Initial | ParticleFilter | None = None,
    **engine: Any,
) -> Policy:
    """Search `controls` (parameter names, or `Control`s) for the highest expected reward up to `until`.

    `reward` is earned per unit of time. It is an expression in species, parameters and `time`, or maps
    species to the reward of each individual, which may be a `Schedule`. `cost` is an expression that is
    subtracted, and `final_reward` one that is earned at the end. A reward t after the start is worth
    `discount`^t; with a discount, `until` may be left out. Rewards are summed on a grid of `steps` steps.

    `initial` may be a filter, whose present time and estimate are then the start. With `update="paper"`, a
    `history` conditions the paths on those observations.
    """
    require(update, ("messages", "paper"), "an update (messages, paper)")
    if history and update != "paper":
        raise InputError(
            "Only update='paper' conditions on a history. Else filter it, and pass the filter as initial."
        )
    start = initial.time if isinstance(initial, ParticleFilter) else start
    times = time_grid(start, _horizon(start, until, discount), steps, None)
    if history:
        times = np.union1d(times, time_grid(start, None, 0, history.times))
        if until is not None and times[-1] > until:
            raise InputError(f"The history runs past until, {until:g}.")
    search, objective = (
        Controls(model, controls, start, times[-1]),
        Objective(model, reward, cost, final_reward, discount),
    )
    if not objective.names and isinstance(reward, str):
        raise InputError("The reward is a constant. Give a reward, a cost or a final reward to search by.")
    if update == "paper" and (costly := objective.names & search.places.keys()):
        raise InputError(
            f"Equation 18 cannot weigh a cost on the rate {min(costly)}. Use the default update."
        )
    grid = objective.lay_out(search.model(search.start), times)
    runs = _runs(runs, len(grid) * len(model.reactions))
    (rng, seed), stepper = runner.generator(seed), _Rprop(search)
    visited, totals, courses = [search.start], [], []
    with late_progress_bar(
        "Optimising", runner.at_least_one(epochs, "epochs"), show=engine.get("progress", True)
    ) as reach:
        for epoch in range(epochs + 1):
            current = search.model(values := visited[-1])
            states = initial.sample(runs, seed=rng) if isinstance(initial, ParticleFilter) else initial
            if history:
                sample = conditioned_paths(current, grid, runs, rng, states, history, **engine)
            else:
                sample = free_paths(current, grid, runs, rng, states, **engine)
            earned = objective.earned(current, sample.states)
            totals.append(earned.sum(axis=1))
            courses.append(
                Ensemble(grid, model.columns, sample.states[:, :, : len(model.columns)], seed).moments
            )
            if epoch == epochs:
                break
            if update == "paper":
                visited.append(_equation_18(current, search, values, sample, objective))
            else:
                marginal, slopes = (
                    objective.marginal(current, sample.states),
                    search.slopes(current, values, grid[:-1]),
                )
                slope = gradient(current, sample, earned, marginal, search.reactions, slopes)
                visited.append(
                    stepper.step(values, slope + objective.direct(current, search, values, sample.states))
                )
            reach(epoch + 1)
    means, errors = np.mean(totals, axis=1), np.std(totals, axis=1, ddof=1) / math.sqrt(runs)
    best = int(means.argmax())
    best = (
        best if not history and means[best] - means[-1] > 4 * math.hypot(errors[best], errors[-1]) else epochs
    )
    tried = [search.parameters(values) for values in visited]
    return Policy(
        search.model(visited[best]), tried[best], best, tried, means, errors, courses[0], courses[best], seed
    )


def _horizon(start: float, until: float | None, discount: float) -> float:
    if not 0 < discount <= 1:
        raise InputError(
            f"discount is the worth of a reward one time unit later: above 0 and at most 1, not {discount}."
        )
    if until is None and discount == 1:
        raise InputError("Give a horizon: until, or a discount below 1.")
    return start + math.log(NEGLIGIBLE) / math.log(discount) if until is None else until


def _runs(runs: int | None, tallies: int) -> int:
    if runs is not None and runner.at_least_one(runs, "runs") < 8:
        raise InputError(f"Policy search compares runs with each other, and needs at least 8, not {runs}.")
    return runs or min(max(4_000_000 // tallies // 32 * 32, 64), 2048)


def _equation_18(
    model: Model, search: Controls, values: np.ndarray, sample: Sample, objective: Objective
) -> np.ndarray:
    earned = objective.earned(model, sample.states, shifted=True)
    following = to_go(earned)[:, :-1] - earned[:, :-1] / 2
    sums = (np.einsum("kj,kjv->jv", following, tally) for tally in (sample.firings, sample.exposure))
    return np.clip(search.reestimated(model, values, sample.times[:-1], *sums), search.low, search.high)


class _Rprop:
    """Steps in the logarithm of a value that starts above 0 and cannot go below; otherwise in the value."""

    def __init__(self, search: Controls) -> None:
        self._low, self._high = search.low, search.high
        self._logarithmic = (search.start > 0) & (search.low >= 0)
        self._unit = np.where(self._logarithmic, 0, (search.high - search.low) / 4)
        for name, place in search.places.items():
            if np.isinf(self._unit[place]).any():
                raise InputError(f"{name} starts at 0 or may be negative, so it needs a finite upper bound.")
        self._length, self._last = np.full(len(search.start), FIRST_STEP), np.zeros(len(search.start))

    def step(self, values: np.ndarray, slope: np.ndarray) -> np.ndarray:
        sign = np.sign(slope)
        sign[np.where(sign > 0, values >= self._high, values <= self._low)] = 0
        factor = np.select([sign * self._last > 0, sign * self._last < 0], [1.2, 0.5], 1.0)
        self._length = np.minimum(self._length * factor, LONGEST_STEP)
        self._last = np.where(sign == 0, self._last, sign)
        move = sign * self._length
        return np.clip(
            np.where(self._logarithmic, values * np.exp(move), values + move * self._unit),
            self._low,
            self._high,
        )


def parameter_table(parameters: dict[str, Any], model: Model) -> "pd.DataFrame":
    """A row for each value: `parameter`, the `time` from which it holds, its `period` and the `value`."""
    import pandas as pd

    rows = []
    for name, value in parameters.items():
        schedule = value if isinstance(value, Schedule) else Schedule([0], [value])
        labels = model.reactions if schedule.values.ndim > 1 else [name]
        for time, values in zip(
            schedule.times, schedule.values.reshape(len(schedule.times), -1), strict=True
        ):
            rows += [(label, time, schedule.period, one) for label, one in zip(labels, values, strict=True)]
    return pd.DataFrame(rows, columns=["parameter", "time", "period", "value"]).astype({"period": float})
