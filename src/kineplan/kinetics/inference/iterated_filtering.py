"""Iterated filtering (IF2; Ionides, Nguyen, Atchadé, Stoev and King 2015), from several starts at once.

Each particle has parameters of its own, which take a random walk while the data are filtered. Resampling
keeps those that explain the data, and the next *epoch* starts from the survivors. As the walk is cooled, the
swarm closes in on the maximum of the likelihood.

The walk also biases the search, as a rate that drifts explains data better than a constant one. So it is
cooled quickly, and the search goes on by *jumps* between epochs, which have no such bias. Part of a jump is
the difference between two particles of recent epochs, so the swarm stretches along any ridge of the
likelihood and follows it.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from kineplan.kinetics.inference.group_filter import GroupFilter
from kineplan.kinetics.simulation.late_progress import late_progress_bar

# Each pair is for the first and the last epoch. Standard deviations are on the unbounded scale.
WALK = 0.4, 0.002  # Over all the data.
JUMP = 0.4, 0.02
STRETCH = 1.1, 0.4  # The share of the swarm's own spread that a jump adds,
LONGEST_STRETCH = 0.3  # unless that is more than this.
ARCHIVED = 64  # Particles of each epoch. One swarm alone has too few ancestors to show a ridge.
SCATTER = 0.7  # Of further starts around the first.
REPLICATES = 4


class Climb(NamedTuple):
    """Epochs × starts: the swarm's mean on the unbounded scale, and the log-likelihood of its walk."""

    means: np.ndarray
    log_likelihoods: np.ndarray

    @property
    def estimates(self) -> np.ndarray:
        """The mean of the last half, which has less noise than the last epoch."""
        return self.means[-(len(self.means) // 2 + 1) :].mean(axis=0)


def scattered(first: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`first`, and further starts around it."""
    return np.vstack([first, first + SCATTER * rng.standard_normal((count - 1, len(first)))])


def climb(
    filters: GroupFilter,
    starts: np.ndarray,
    particles: int,
    epochs: int,
    rng: np.random.Generator,
    free: np.ndarray | float = 1.0,
) -> Climb:
    """Search from each row of `starts`. Unknowns for which `free` is 0 keep their values."""
    swarm = np.repeat(starts[:, None], particles, axis=1)
    first_sizes, last_sizes = np.transpose([WALK, JUMP, STRETCH])
    archive = []
    means = []
    log_likelihoods = []
    with late_progress_bar("Fitting", epochs, show=filters.engine.progress) as reach:
        for walk, jump, stretch in np.geomspace(first_sizes, last_sizes, epochs):
            swarm += jump * free * rng.standard_normal(swarm.shape)
            archive.append(swarm[:, rng.integers(particles, size=ARCHIVED)])
            recent = np.concatenate(archive[len(archive) // 2 :], axis=1)
            first, second = rng.integers(recent.shape[1], size=(2, particles))
            differences = (recent[:, first] - recent[:, second]) / 2**0.5
            widest = differences.std(axis=1, keepdims=True).max(axis=2, keepdims=True)
            swarm += differences * LONGEST_STRETCH / np.maximum(widest, LONGEST_STRETCH / stretch)
            log_likelihoods.append(filters.perturbed(swarm, np.asarray(walk * free), rng))
            means.append(swarm.mean(axis=1))
            reach(len(means))
    return Climb(np.array(means), np.array(log_likelihoods))


def evaluate(
    filters: GroupFilter, points: np.ndarray, particles: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The log-likelihood at each row of `points`, by plain filters, and its standard error."""
    each = filters.log_likelihoods(np.repeat(points, REPLICATES, axis=0), particles, rng).reshape(
        -1, REPLICATES
    )
    mean = logsumexp(each, axis=1) - np.log(REPLICATES)
    with np.errstate(invalid="ignore"):
        return mean, np.exp(each - mean[:, None]).std(axis=1, ddof=1) / np.sqrt(REPLICATES)
