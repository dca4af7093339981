"""Single runs with every event, and the probability of such a path (equation 2)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from kineplan.compiled import lean_kernel
from kineplan.errors import InputError
from kineplan.kinetics.models.model import Initial, Model, require
from kineplan.kinetics.models.network import Network
from kineplan.kinetics.simulation import hazards, runner, sumtree
from kineplan.kinetics.simulation.ensembles import time_grid
from kineplan.kinetics.simulation.hazards import Timeline, copy, has_events, settle
from kineplan.kinetics.simulation.runner import Engine, Job, Seed, Task

if TYPE_CHECKING:
    import pandas as pd

MAX_EVENTS = 100_000_000  # In one call.


@dataclass(frozen=True, repr=False)
class Trajectory:
    """A row for each event: its time, and the index of its reaction in `model.reactions`.

    The start, the end, and each time at which a schedule steps or a timed event is due have rows too, with
    reaction −1.
    """

    model: Model
    initial: np.ndarray
    times: np.ndarray
    reactions: np.ndarray
    seed: int | None = None

    @classmethod
    def from_events(
        cls,
        model: Model,
        times: ArrayLike,
        reactions: Sequence[int | str] | np.ndarray,
        until: float,
        *,
        start: float = 0.0,
        initial: Initial | None = None,
    ) -> "Trajectory":
        """The path on which `reactions`, by name or index, fire at `times` and nothing else does."""
        when, which = np.array(times, float, ndmin=1), np.asarray(reactions)
        if which.dtype.kind in "UO":
            index = {name: v for v, name in enumerate(model.reactions)}
            for name in set(which.tolist()):
                require(name, index, "a reaction of the model")
            which = np.array([index[name] for name in which])
        if which.shape != when.shape or not np.isin(which, range(len(model.reactions))).all():
            raise InputError("Each time needs one reaction, given by its name or its index.")
        if not (np.diff([start, *when, until]) >= 0).all():
            raise InputError("The times of events must rise from the start to until.")
        stops = np.union1d(time_grid(start, until, 1, None), model.changes(start, until))
        places = when.searchsorted(stops, "right")
        places[0] = 0
        state = model.states(1, np.random.default_rng(0), initial, start)[0]
        return cls(model, state, np.insert(when, places, stops), np.insert(which.astype(int), places, -1))

    def __repr__(self) -> str:
        return f"<Trajectory of {(self.reactions >= 0).sum()} events up to time {self.times[-1]:g}>"

    def __getitem__(self, name: str) -> np.ndarray:
        """The value of a species, an output or an expression after each row."""
        return self.model.evaluate(self.model.formula(name), self.counts, self.times)

    @cached_property
    def counts(self) -> np.ndarray:
        """Rows × `model.columns`: the state after each row."""
        runner.check_size(len(self.times) * len(self.model.columns), "Use `times` and `reactions` instead.")
        return self._replay(len(self.model.columns))[0]

    def table(self) -> "pd.DataFrame":
        import pandas as pd

        table = pd.DataFrame(self.counts, pd.Index(self.times, name="time"), list(self.model.columns))
        names = np.array([*self.model.reactions, ""], object)[self.reactions]
        table.insert(0, "reaction", names, allow_duplicates=True)
        return table

    def log_probability(
        self, *, parameters: Mapping[str, Any] | None = None, tau: float | None = None
    ) -> float:
        """Equation 2, given the initial state, under the model's parameters or under others.

        With `tau`, time moves in steps of that length as in the paper, and a step holds at most one event.
        Without, this is the limit as a density in the event times: Σ log h_v − ∫ h_0 dt.
        """
        fired = self.reactions >= 0
        if parameters:
            model, (start, until) = self.model.replace(parameters=parameters), self.times[[0, -1]]
            initial = self.initial[: len(model.species)] if start == 0 else self.initial
            events = self.times[fired], self.reactions[fired]
            return self.from_events(model, *events, until, start=start, initial=initial).log_probability(
                tau=tau
            )
        rate, total = self._replay(0)[1].T
        if (rate[fired] == 0).any():
            return -np.inf
        if tau is None:
            return float(np.log(rate[fired]).sum() - total[:-1] @ np.diff(self.times))
        if not 0 < tau * max(total.max(), 1e-300) < 1:
            raise InputError(f"tau must be positive and below 1/h0, which falls to {1 / total.max():g}.")
        idle = np.diff(np.ceil((self.times - self.times[0]) / tau - 1e-9)) - fired[1:]
        if (idle < 0).any():
            return -np.inf
        return float(np.log(tau * rate[fired]).sum() + idle @ np.log1p(-tau * total[:-1]))

    def _replay(self, columns: int) -> tuple[np.ndarray, np.ndarray]:
        line = runner.timeline(self.model, self.times[0], self.times[-1:], ())
        work = sumtree.workspace(self.model.network)
        work.memory[: len(self.initial)] = self.initial
        counts, rates = np.empty((len(self.times), columns)), np.zeros((len(self.times), 2))
        _follow(self.model.network, line, work, self.reactions, counts, rates)
        if len(wrong := np.flatnonzero(~np.isfinite(rates[:, 1]))):
            raise InputError(runner.fault(self.model, hazards.BAD_RATE, work.memory, self.times[wrong[0]]))
        return counts, rates


def trajectories(
    model: Model,
    until: float,
    *,
    runs: int = 1,
    seed: Seed = None,
    start: float = 0.0,
    initial: Initial | None = None,
    parameters: Mapping[str, Any] | None = None,
    **engine: Any,
) -> list[Trajectory]:
    """Exact runs with every event. The arguments are those of `simulate`."""
    model = model.replace(parameters=parameters) if parameters else model
    runs, options = runner.at_least_one(runs, "runs"), Engine(**engine)
    if options.method != "exact":
        raise InputError("A leap has no single events. Use method='exact'.")
    runner.check_size(runs * (model.structure.width + 100), "Use fewer runs.")
    rng, seed = runner.generator(seed)
    states = model.states(runs, rng, initial, start)
    line = runner.timeline(model, start, time_grid(start, until, 1, None), ())
    job = runner.new_job(model, line, states, options)._replace(kernel="sumtree")
    logs: list[np.ndarray] = []

    def keep(first: int, part: list[np.ndarray]) -> None:
        logs.extend(part)
        _check_length(sum(map(len, logs)))

    runner.spread(_logs, keep, job, states, rng, options)
    return [
        Trajectory(model, state, log[:, 0].copy(), log[:, 1].astype(int), seed)
        for state, log in zip(states, logs, strict=True)
    ]


def _logs(job: Job, task: Task) -> list[np.ndarray]:
    work = sumtree.workspace(job.model.network, log=4 * sumtree.EVENTS_PER_BUILD)
    parts: list[np.ndarray] = []
    for _ in runner.pauses(job, runner.new_batch(job, *task), work):
        parts.append(work.log[: work.cursor[hazards.LOGGED]].copy())
        work.cursor[hazards.LOGGED] = 0
        _check_length(sum(map(len, parts)))
    log = np.concatenate([*parts, work.log[: work.cursor[hazards.LOGGED]]])
    starts = np.flatnonzero(log[:, 1] < 0)[:: len(job.line.stops)]
    return np.split(log, starts[1:])


def _check_length(events: int) -> None:
    if events > MAX_EVENTS:
        raise InputError(
            f"These runs have over {MAX_EVENTS:,} events. Record them on a grid of times instead."
        )


@lean_kernel
def _follow(
    net: Network,
    line: Timeline,
    work: sumtree.Work,
    reactions: np.ndarray,
    counts: np.ndarray,
    out: np.ndarray,
) -> None:
    """Replay a path. For each row, give the state after it, its reaction's rate and the total rate after."""
    stop, total, peak = -1, 0.0, 0.0
    for row in range(len(reactions)):
        v = reactions[row]
        stop += v < 0
        rates = line.rates[line.span[stop]]
        if v < 0:
            copy(work.memory, len(net.reader_start) - 1, line.constants[line.span[stop]])
        else:
            out[row, 0] = work.laws[v] * rates[v]
            if out[row, 0] > 0:
                total += work.changes[: sumtree.fire(net, work, rates, v, 0, 0.0, 0.0)[0]].sum()
        rounds = settle(net.code, net.triggers, work.memory, 1) if has_events(net) else 0
        if v < 0 or rounds or total < sumtree.COLLAPSE * peak:
            peak = total = sumtree.build(net, work, rates)
        out[row, 1], peak = total, max(peak, total)
        copy(counts[row], 0, work.memory[: counts.shape[1]])
        if not total < np.inf:
            return
