"""Single runs with every event, and the probability of such a path (equation 2)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from kineplan.compiled import lean_kernel
from kineplan.errors import InputError
from kineplan.kinetics.models.checks import require
from kineplan.kinetics.models.initial_state import Initial
from kineplan.kinetics.models.model import Model
from kineplan.kinetics.models.network import ALARM, CLOCK, Network
from kineplan.kinetics.simulation import hazards, one_run, runner, sumtree
from kineplan.kinetics.simulation.ensembles import time_grid, with_settings
from kineplan.kinetics.simulation.hazards import Timeline, copy, has_events, settle
from kineplan.kinetics.simulation.runner import Engine, Job, Seed, Task

if TYPE_CHECKING:
    import pandas as pd

MAX_EVENTS = 100_000_000  # In one call.


@dataclass(frozen=True, repr=False)
class Trajectory:
    """A row for each event: its time, and the index of its reaction in `model.reactions`.

    The start, the end, and each time at which a schedule steps or a timed event is due have rows too, with
    reaction −1. So has each time at which a smooth rate gets a new bound.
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
        """The path on which `reactions`, by name or index, fire at `times` and nothing else does.

        It lasts from `start` to `until`, and begins with the model's counts or with `initial`.
        """
        when = np.array(times, float, ndmin=1)
        which = np.asarray(reactions)
        if which.dtype.kind in "UO":
            index = {name: v for v, name in enumerate(model.reactions)}
            for name in set(which.tolist()):
                require(name, index, "a reaction of the model")
            which = np.array([index[name] for name in which])
        if which.shape != when.shape or not np.isin(which, range(len(model.reactions))).all():
            raise InputError("Each time needs one reaction, given by its name or its index.")
        if not (np.diff([start, *when, until]) >= 0).all():
            raise InputError("The times of events must rise from the start to until.")
        state = model.states(1, np.random.default_rng(0), initial, start)[0]
        return cls._with_stops(model, state, when, which.astype(int), time_grid(start, until, 1, None))

    @classmethod
    def _with_stops(
        cls, model: Model, state: np.ndarray, times: np.ndarray, reactions: np.ndarray, ends: np.ndarray
    ) -> "Trajectory":
        stops = runner.timeline(model, ends[0], ends, ()).stops
        places = times.searchsorted(stops, "right")
        places[0] = 0
        return cls(model, state, np.insert(times, places, stops), np.insert(reactions, places, -1))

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
        if self.model.structure.smooth:
            raise InputError("The probability of a path needs rates that do not vary smoothly with time.")
        if parameters:
            model = self.model.replace(parameters=parameters)
            ends = self.times[[0, -1]]
            state = model.states(1, np.random.default_rng(0), time=ends[0])[0]
            given = len(model.species) if ends[0] == 0 else len(state)
            state[:given] = self.initial[:given]
            path = self._with_stops(model, state, self.times[fired], self.reactions[fired], ends)
            return path.log_probability(tau=tau)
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
        net = self.model.network
        run = sumtree.new_run(net)
        run.memory[: len(self.initial)] = self.initial
        counts = np.empty((len(self.times), columns))
        rates = np.zeros((len(self.times), 2))
        _follow(net, line, run, sumtree.new_tree(net), self.times, self.reactions, counts, rates)
        if len(wrong := np.flatnonzero(~np.isfinite(rates[:, 1]))):
            raise InputError(runner.fault(self.model, hazards.BAD_RATE, run.memory, self.times[wrong[0]]))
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
    model, initial = with_settings(model, parameters, initial)
    runs = runner.at_least_one(runs, "runs")
    options = Engine(**engine)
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
    run = sumtree.new_run(job.model.network, log=4 * one_run.EVENTS_PER_BUILD)
    parts: list[np.ndarray] = []
    for _ in runner.pauses(job, runner.new_batch(job, *task), run):
        parts.append(run.log[: run.cursor[hazards.LOGGED]].copy())
        run.cursor[hazards.LOGGED] = 0
        _check_length(sum(map(len, parts)))
    log = np.concatenate([*parts, run.log[: run.cursor[hazards.LOGGED]]])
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
    run: sumtree.Run,
    tree: sumtree.Tree,
    times: np.ndarray,
    reactions: np.ndarray,
    counts: np.ndarray,
    out: np.ndarray,
) -> None:
    """Replay a path. For each row, give the state after it, its reaction's rate and the total rate after.

    Where an alarm falls between two rows, the total rate after the first is the mean up to the second.
    """
    memory = run.memory
    stop = 0
    total = peak = 0.0
    for row in range(len(reactions)):
        v = reactions[row]
        rates = line.rates[line.span[max(stop - 1, 0)]]
        while row and memory[net.triggers[ALARM]] < times[row]:
            alarm = memory[net.triggers[CLOCK]] = memory[net.triggers[ALARM]]
            settle(net.code, net.triggers, memory, 1)
            before = total
            peak = total = sumtree.build(net, run, tree, rates)
            out[row - 1, 1] += (total - before) * (times[row] - alarm) / (times[row] - times[row - 1])
        memory[net.triggers[CLOCK]] = times[row]
        if v < 0:
            rounds = hazards.arrive(net, line, stop, memory)
            rates = line.rates[line.span[stop]]
            stop += 1
        else:
            out[row, 0] = tree.laws[v] * rates[v]
            if out[row, 0] > 0:
                total += tree.changes[: sumtree.fire(net, run, tree, rates, v, 0, 0.0, 0.0)[0]].sum()
            rounds = settle(net.code, net.triggers, memory, 1) if has_events(net) else 0
        if v < 0 or rounds or total < sumtree.COLLAPSE * peak:
            peak = total = sumtree.build(net, run, tree, rates)
        peak = max(peak, total)
        out[row, 1] = total
        copy(counts[row], 0, memory[: counts.shape[1]])
        if not total < np.inf:
            return
