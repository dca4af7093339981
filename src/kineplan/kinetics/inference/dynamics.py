"""What moves a filter's particles between observations (equations 12 and 13)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from kineplan.kinetics.models.checks import require
from kineplan.kinetics.models.initial_state import Initial
from kineplan.kinetics.models.model import Model
from kineplan.kinetics.simulation import runner
from kineplan.kinetics.simulation.runner import Engine


class Propagator(Protocol):
    """Anything that can simulate particles forward."""

    def advance(self, states: np.ndarray, start: float, end: float, rng: np.random.Generator) -> np.ndarray:
        """The states (particles × columns) at `end`, drawn with `rng`. It may change `states` in place."""
        ...


def reset_columns(reset: Sequence[str], names: Sequence[str]) -> list[int]:
    """The columns of the species that return to 0 after each observation."""
    reset = [reset] if isinstance(reset, str) else reset
    for name in reset:
        require(name, names, "a species of the model")
    return [names.index(name) for name in reset]


class ModelDynamics:
    """Simulates a kinetic model. With `tally`, each state is followed by the tallies of its last step."""

    def __init__(self, model: Model, *, tally: bool = False, **engine: Any) -> None:
        self.model = model
        self._tally = tally
        self._engine = Engine(**engine)

    def first(self, count: int, rng: np.random.Generator, initial: Initial | None, time: float) -> np.ndarray:
        """The particles at the start, after any events that are due then."""
        runner.check_size(count * self.model.structure.width, "Use fewer particles.")
        states = self.model.states(count, rng, initial, time)
        self._engine = replace(self._engine, max_count=self._engine.count_limit(states))
        return self.advance(states, time, time, rng)

    def advance(self, states: np.ndarray, start: float, end: float, rng: np.random.Generator) -> np.ndarray:
        states = states[:, : self.model.structure.width]
        stops = np.array([start, end] if start < end else [start], float)
        line = runner.timeline(self.model, start, stops, ())
        job = runner.new_job(self.model, line, states, self._engine, self._tally)
        batch = runner.run(job, states, rng, self._engine)
        if not self._tally:
            return batch.states
        return np.hstack([batch.states, batch.tallies.sum(axis=1).reshape(len(states), -1)])
