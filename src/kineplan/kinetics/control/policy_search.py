"""Algorithm 2: the parameters that maximise the expected reward.

An epoch samples paths under the present rates (the E-step), then moves the rates (the M-step), in one of two
ways. "paper" is equation 18: events ÷ exposure, each weighted by the reward that follows. Its step shrinks
like 1/N with N agents. "messages", the default, gives each event its own credit (see `messages.py`) and steps
along the sign of the gradient (see `stepping.py`).

The events of a path say nothing of a time or a threshold. For those, the first epoch scans the whole range,
as the reward is often flat over most of it. Later ones take the slope from runs on either side, which share
their random numbers.
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from kineplan.errors import InputError
from kineplan.kinetics.control.controls import Controls
from kineplan.kinetics.control.episodes import Episodes, Estimate
from kineplan.kinetics.control.messages import gradient, to_go
from kineplan.kinetics.control.path_samples import Sample
from kineplan.kinetics.control.rewards import Objective, Reward
from kineplan.kinetics.control.stepping import Rprop, scan_points
from kineplan.kinetics.inference.data import History
from kineplan.kinetics.inference.free_parameters import Chosen
from kineplan.kinetics.inference.posterior import Posterior
from kineplan.kinetics.models.checks import require
from kineplan.kinetics.models.initial_state import Initial
from kineplan.kinetics.models.model import Model
from kineplan.kinetics.models.schedule import Schedule
from kineplan.kinetics.simulation import runner
from kineplan.kinetics.simulation.ensembles import Ensemble, Moments, time_grid
from kineplan.kinetics.simulation.late_progress import late_progress_bar

if TYPE_CHECKING:
    import pandas as pd

NEGLIGIBLE = 1e-4  # A discounted horizon ends where rewards are worth this share.
STEPS = 200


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
    steps: int | None = None,
    seed: runner.Seed = None,
    start: float = 0.0,
    initial: Initial | Estimate | None = None,
    **engine: Any,
) -> Policy:
    """Search `controls` (parameter names, or `Control`s) for the highest expected reward up to `until`.

    `reward` is earned per unit of time. It is an expression in species, parameters and `time`, or maps
    species to the reward of each individual, which may be a `Schedule`. `cost` is an expression that is
    subtracted, and `final_reward` one that is earned at the end. A reward t after the start is worth
    `discount`^t; with a discount, `until` may be left out. Rewards are summed on a grid of `steps` even
    steps. By default there are 200, and more wherever the counts change quickly.

    A control may be a rate constant, the time of an event, a threshold, or any other parameter. The search
    takes `epochs` steps by the rule `update`, each from `runs` paths.

    `initial` may be a filter or a posterior, whose present time and estimate are then the start. With a
    posterior, each path has the parameters of one draw. With `update="paper"`, a `history` conditions the
    paths on those observations. `seed`, `start` and `engine` are as in `simulate`.
    """
    require(update, ("messages", "paper"), "an update (messages, paper)")
    if history and update != "paper":
        raise InputError(
            "Only update='paper' conditions on a history. Else filter it, and pass the filter as initial."
        )
    given = model
    model = initial.unknowns.carrying(given) if isinstance(initial, Posterior) else given
    start = initial.present().time if isinstance(initial, Estimate) else start
    times = time_grid(start, _horizon(start, until, discount), STEPS if steps is None else steps, None)
    if history:
        times = np.union1d(times, time_grid(start, None, 0, history.times))
        if until is not None and times[-1] > until:
            raise InputError(f"The history runs past until, {until:g}.")
    search = Controls(model, controls, start, times[-1], runner.Engine(**engine).method == "exact")
    objective = Objective(model, reward, cost, final_reward, discount)
    _check(model, search, objective, reward, update, isinstance(initial, Estimate))
    episodes = Episodes(search, objective, times, steps is None, initial, history, engine)
    runs = _runs(runs, len(objective.lay_out(search.model(search.start), times)) * len(model.reactions))
    epochs = runner.at_least_one(epochs, "epochs")
    rng, seed = runner.generator(seed)
    stepper = Rprop(search)
    visited = [search.start]
    totals = []
    courses = []
    with late_progress_bar("Optimising", epochs, show=engine.get("progress", True)) as reach:
        for epoch in range(epochs + 1):
            values = visited[-1]
            current, sample = episodes.sample(values, runs, rng, tally=bool(search.is_rate.any()))
            earned = objective.earned(current, sample.states)
            totals.append(earned.sum(axis=1))
            counts = sample.states[:, :, : len(given.columns)]
            courses.append(Ensemble(sample.times, given.columns, counts, seed).moments)
            if epoch == epochs:
                break
            if update == "paper":
                visited.append(_equation_18(current, search, values, sample, objective))
            elif epoch == 0 and len(points := scan_points(search, rng)) > 1:
                visited.append(points[episodes.rewards(points, max(runs // 4, 8), rng).argmax()])
            else:
                slope = _rate_slopes(current, search, values, sample, objective, earned)
                for i in np.flatnonzero(~search.is_rate).tolist():
                    below, above = episodes.rewards(stepper.neighbours(values, i), runs // 2, rng)
                    slope[i] = above - below
                visited.append(stepper.step(values, slope))
            reach(epoch + 1)
    means = np.mean(totals, axis=1)
    errors = np.std(totals, axis=1, ddof=1) / math.sqrt(runs)
    best = int(means.argmax())
    if history or means[best] - means[-1] <= 4 * math.hypot(errors[best], errors[-1]):
        best = epochs
    tried = [search.parameters(values) for values in visited]
    found = given.replace(parameters=tried[best])
    if isinstance(initial, Posterior):
        found = initial.unknowns.applied(found, np.median(list(initial.draws.values()), axis=(1, 2)))
    return Policy(found, tried[best], best, tried, means, errors, courses[0], courses[best], seed)


def _check(
    model: Model, search: Controls, objective: Objective, reward: Reward, update: str, from_estimate: bool
) -> None:
    if not objective.names and isinstance(reward, str):
        raise InputError("The reward is a constant. Give a reward, a cost or a final reward to search by.")
    if search.without_effect:
        raise InputError(
            f"No rate, event or initial count of the model depends on {search.without_effect[0]}."
        )
    for name, place in search.places.items():
        if from_estimate and name in model.columns:
            raise InputError(
                f"{name} is part of the estimate that the search starts from. It cannot be a control."
            )
        if update == "paper" and not search.is_rate[place].all():
            raise InputError(
                f"{name} is not a rate constant of an exact simulation with steady rates, as equation 18 "
                "needs. Use the default update."
            )
        if update == "paper" and name in objective.names:
            raise InputError(f"Equation 18 cannot weigh a cost on the rate {name}. Use the default update.")


def _rate_slopes(
    model: Model,
    search: Controls,
    values: np.ndarray,
    sample: Sample,
    objective: Objective,
    earned: np.ndarray,
) -> np.ndarray:
    """The gradient of the reward, which is right for the values that are rate constants."""
    if not search.is_rate.any():
        return np.zeros(len(values))
    marginal = objective.marginal(model, sample.states)
    slopes = search.slopes(model, values, sample.times[:-1])
    through_events = gradient(model, sample, earned, marginal, search.reactions, slopes)
    return through_events + objective.direct(model, search, values, sample.states)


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


def parameter_table(parameters: dict[str, Any], model: Model) -> "pd.DataFrame":
    """A row for each value: `parameter`, the `time` from which it holds, its `period` and the `value`."""
    import pandas as pd

    rows = []
    for name, value in parameters.items():
        schedule = value if isinstance(value, Schedule) else Schedule([0], [value])
        labels = model.reactions if schedule.values.ndim > 1 else (name,)
        for time, values in zip(
            schedule.times, schedule.values.reshape(len(schedule.times), -1), strict=True
        ):
            rows += [(label, time, schedule.period, one) for label, one in zip(labels, values, strict=True)]
    return pd.DataFrame(rows, columns=["parameter", "time", "period", "value"]).astype({"period": float})
