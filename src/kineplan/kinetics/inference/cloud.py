"""Weighted particles: the core of the filter, which knows nothing of how they move (equation 14).

One weight for a state of thousands of numbers collapses onto a single particle. *Localisation* cuts the
state into blocks, each with its own weights and its own resampling. That treats the blocks as independent
given the data, a bias that is small where blocks interact weakly.
"""

import numpy as np
from numpy.typing import ArrayLike

from kineplan.errors import InputError

SCHEMES = "systematic", "multinomial"


class Cloud:
    """`states` is particles × columns, `weights` particles × blocks; `blocks` maps columns to blocks."""

    def __init__(self, states: np.ndarray, blocks: ArrayLike | None = None) -> None:
        self.states = states
        self.blocks = np.zeros(states.shape[1], int) if blocks is None else np.asarray(blocks)
        if (
            self.blocks.shape != states.shape[1:]
            or self.blocks.dtype.kind not in "iu"
            or self.blocks.min() < 0
        ):
            raise InputError(
                f"blocks needs a number from 0 up for each of the state's {states.shape[1]} columns."
            )
        self.weights = np.full((len(states), self.blocks.max() + 1), 1 / len(states))
        self._log_weights = np.log(self.weights)

    @property
    def effective_size(self) -> np.ndarray:
        """For each block, the number of equally weighted particles that would be as precise."""
        return 1 / np.einsum("kb,kb->b", self.weights, self.weights)

    def weigh(self, log_likelihoods: np.ndarray) -> np.ndarray:
        """Apply particles × blocks log-likelihoods, and return each block's log marginal likelihood.

        A block in which no particle can explain the data keeps its weights, and gives −∞.
        """
        proposed = self._log_weights + log_likelihoods
        marginal = proposed.max(axis=0)
        possible = marginal > -np.inf
        shifted = proposed[:, possible] - marginal[possible]
        weights = np.exp(shifted)
        total = weights.sum(axis=0)
        self.weights[:, possible] = weights / total
        self._log_weights[:, possible] = shifted - np.log(total)
        marginal[possible] += np.log(total)
        return marginal

    def resample(
        self, rng: np.random.Generator, below: float = 1.0, scheme: str = "systematic"
    ) -> np.ndarray:
        """Resample the blocks whose effective size is under that share. Return particles × blocks parents.

        A particle that survives keeps its place, so that neighbouring blocks stay joined where they can.
        """
        count = len(self.states)
        parents = np.repeat(np.arange(count)[:, None], self.weights.shape[1], axis=1)
        due = self.effective_size < below * count * (1 - 1e-9)
        if due.any():
            offspring = _offspring(self.weights[:, due].T, count, rng, scheme).ravel()
            chosen = np.arange(len(offspring))
            chosen[offspring == 0] = np.repeat(chosen, np.maximum(offspring - 1, 0))
            parents[:, due] = (chosen % count).reshape(-1, count).T
            self.states = self._gather(parents)
            self.weights[:, due] = 1 / count
            self._log_weights[:, due] = -np.log(count)
        return parents

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """`count` × blocks indices of particles, drawn by weight, in random order."""
        offspring = _offspring(self.weights.T, count, rng, "systematic")
        drawn = np.repeat(np.arange(offspring.size) % len(self.states), offspring.ravel())
        return rng.permuted(drawn.reshape(-1, count), axis=1).T

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """`count` equally weighted states."""
        return self._gather(self.draw(count, rng))

    def _gather(self, particles: np.ndarray) -> np.ndarray:
        if particles.shape[1] == 1:
            return self.states[particles[:, 0]]
        return np.take_along_axis(self.states, particles[:, self.blocks], axis=0)

    def mean(self) -> np.ndarray:
        return np.einsum("kd,kd->d", self.weights[:, self.blocks], self.states)

    def sd(self) -> np.ndarray:
        return np.sqrt(np.einsum("kd,kd->d", self.weights[:, self.blocks], (self.states - self.mean()) ** 2))

    def quantile(self, levels: ArrayLike) -> np.ndarray:
        """Of each column, at each level."""
        order = np.argsort(self.states, axis=0)
        below = np.take_along_axis(self.weights[:, self.blocks], order, axis=0).cumsum(axis=0)
        ranks = np.array([(below < level * below[-1]).sum(axis=0) for level in np.atleast_1d(levels)])
        values = np.take_along_axis(self.states, np.take_along_axis(order, ranks, axis=0), axis=0)
        return values.reshape(*np.shape(levels), -1)


def _offspring(weights: np.ndarray, count: int, rng: np.random.Generator, scheme: str) -> np.ndarray:
    """Blocks × particles: how many of `count` draws fall on each particle."""
    if scheme == "multinomial":
        return rng.multinomial(count, weights / weights.sum(axis=1, keepdims=True))
    running = weights.cumsum(axis=1)
    reached = np.floor(running / running[:, -1:] * count + rng.random((len(weights), 1)))
    return np.diff(np.minimum(reached, count).astype(int), axis=1, prepend=0)


class Genealogy:
    """The particles of every step that still have descendants (equation 15).

    Lineages merge going back, so T steps of K particles take room for about T + K log K states.
    """

    def __init__(self, time: float, states: np.ndarray) -> None:
        self.times = [time]
        self._states = [states.copy()]
        self._parents = [np.zeros(len(states), int)]
        self.size = len(states)
        self._pruned = 0
        self._next_pruning = 4 * len(states)

    def add(self, time: float, states: np.ndarray, parents: np.ndarray) -> None:
        self.times.append(time)
        self._states.append(states.copy())
        self._parents.append(parents)
        self.size += len(states)
        if self.size > self._next_pruning:
            self._prune()

    def _prune(self) -> None:
        for step in range(len(self.times) - 1, 0, -1):
            alive, self._parents[step] = np.unique(self._parents[step], return_inverse=True)
            dead = len(self._states[step - 1]) - len(alive)
            if not dead and step <= self._pruned:
                break
            self.size -= dead
            self._states[step - 1] = self._states[step - 1][alive]
            self._parents[step - 1] = self._parents[step - 1][alive]
        self._pruned = len(self.times) - 1
        self._next_pruning = 2 * self.size

    def trace(self, particles: np.ndarray) -> np.ndarray:
        """The paths that lead to these particles of the last step, as particles × steps × columns."""
        paths = []
        for states, parents in zip(reversed(self._states), reversed(self._parents), strict=True):
            paths.append(states[particles])
            particles = parents[particles]
        return np.stack(paths[::-1], axis=1)
