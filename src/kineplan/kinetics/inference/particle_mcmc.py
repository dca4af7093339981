"""Particle marginal Metropolis-Hastings (Andrieu, Doucet and Holenstein 2010), on several chains at once.

A filter's likelihood has no bias, so a chain that uses it in place of the true one still has the exact
posterior as its limit, with any number of particles. Too few only make it stick.

The chains start from where iterated filtering ends. The *warm-up* then learns the posterior's mean and
covariance, and the number of particles; its draws are discarded. Afterwards each proposal is either a step of
a random walk, or a fresh draw from a wide Student's t of that shape.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kineplan.kinetics.inference import iterated_filtering
from kineplan.kinetics.inference.group_filter import GroupFilter
from kineplan.kinetics.inference.particle_filter import ImpossibleObservationError
from kineplan.kinetics.simulation import runner
from kineplan.kinetics.simulation.late_progress import late_progress_bar

WINDOW = 20  # Iterations of the warm-up between changes of the proposal.
TARGET_ACCEPTANCE = 0.2  # Of the random walk.
FRESH_SHARE = 0.6
DEGREES_OF_FREEDOM = 5
TARGET_VARIANCE = 1.0
"""Of the log-likelihood. About this gives the most for the work (Doucet and others 2015)."""
PARTICLES = 32, 4096  # The fewest and the most that are chosen.


class Chains(NamedTuple):
    """Each array begins with chains × draws."""

    scaled: np.ndarray
    log_likelihoods: np.ndarray
    paths: np.ndarray
    accepted: np.ndarray
    particles: int


class _Proposal:
    def __init__(self, points: np.ndarray) -> None:
        self.centre = points.mean(axis=0)
        self.root = 0.1 * np.eye(points.shape[1])  # The Cholesky factor of the covariance.
        self.stride = 2.0 / np.sqrt(points.shape[1])

    def learn(self, visited: np.ndarray) -> None:
        """Take the shape of iterations × chains × unknowns. Some of the old one keeps it from collapsing."""
        points = visited.reshape(-1, visited.shape[-1])
        self.centre = points.mean(axis=0)
        covariance = np.atleast_2d(np.cov(points.T, bias=True))
        self.root = np.linalg.cholesky(
            0.8 * covariance + 0.2 * self.root @ self.root.T + 1e-12 * np.eye(len(covariance))
        )

    def draw(
        self, points: np.ndarray, fresh: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """A proposal for each chain, and the log-ratio of proposing the way back to proposing it."""
        steps = rng.standard_normal(points.shape) @ self.root.T
        widths = np.sqrt(DEGREES_OF_FREEDOM / rng.chisquare(DEGREES_OF_FREEDOM, (len(points), 1)))
        proposed = np.where(fresh[:, None], self.centre + widths * steps, points + self.stride * steps)
        return proposed, np.where(fresh, self._log_density(points) - self._log_density(proposed), 0)

    def _log_density(self, points: np.ndarray) -> np.ndarray:
        squares = (np.linalg.solve(self.root, (points - self.centre).T) ** 2).sum(axis=0)
        return -(DEGREES_OF_FREEDOM + points.shape[1]) / 2 * np.log1p(squares / DEGREES_OF_FREEDOM)


def run_chains(
    filters: GroupFilter,
    log_prior: Callable[[np.ndarray], np.ndarray],
    chains: int,
    draws: int,
    warmup: int,
    particles: int | None,
    rng: np.random.Generator,
) -> Chains:
    """`log_prior` takes points on the unbounded scale. With `particles` None, their number is chosen."""
    unknowns = filters.unknowns
    shape = len(filters.times), filters.model.structure.width
    runner.check_size(chains * draws * shape[0] * shape[1], "Use fewer draws.")
    starts = iterated_filtering.scattered(unknowns.scaled(unknowns.start), chains, rng)
    points = iterated_filtering.climb(filters, starts, particles or 256, 20, rng).estimates
    points = np.where(np.isfinite(log_prior(points))[:, None], points, starts)
    proposal = _Proposal(points)
    priors = log_prior(points)
    visited = np.empty((warmup + draws, *points.shape))
    kept_heights = np.empty((chains, draws))
    kept_paths = np.empty((chains, draws, *shape))
    accepted = np.empty((chains, draws), bool)
    count = particles or 0
    with late_progress_bar("Sampling", warmup + draws, show=filters.engine.progress) as reach:
        for i in range(warmup + draws):
            warming = i < warmup
            if not particles and i in (0, warmup // 2):
                count = _enough_particles(filters, points, rng)
            if i == 0 or (i % WINDOW == 0 and i < 0.75 * warmup) or i == warmup // 2:
                heights, paths = filters.paths(points, count, rng)  # A lucky estimate would hold a chain.
            if i and i % WINDOW == 0 and i <= warmup:
                proposal.learn(visited[i // 3 : i])
            fresh = rng.random(chains) < (FRESH_SHARE if i >= max(warmup // 2, WINDOW) else 0)
            proposed, log_ratio = proposal.draw(points, fresh, rng)
            new_priors = log_prior(proposed)
            threshold = np.log(rng.random(chains)) + heights + priors - log_ratio
            # A proposal that would need an absurd likelihood may also take absurdly long to simulate.
            tried = new_priors > priors - log_ratio - 1000
            new_heights, new_paths = filters.paths(np.where(tried[:, None], proposed, points), count, rng)
            moves = tried & (new_heights + new_priors > threshold)
            points[moves] = proposed[moves]
            priors[moves] = new_priors[moves]
            heights[moves] = new_heights[moves]
            paths[moves] = new_paths[moves]
            visited[i] = points
            if warming:
                proposal.stride *= np.exp(0.1 * (moves - TARGET_ACCEPTANCE)[~fresh].sum() / chains)
            else:
                kept_heights[:, i - warmup] = heights
                kept_paths[:, i - warmup] = paths
                accepted[:, i - warmup] = moves
            reach(i + 1)
    if not np.isfinite(kept_heights).all():
        raise ImpossibleObservationError(
            "A chain found no values that can explain all the data. Check the data and the priors, use more "
            "particles, or allow for more noise."
        )
    return Chains(visited[warmup:].swapaxes(0, 1), kept_heights, kept_paths, accepted, count)


def _enough_particles(filters: GroupFilter, points: np.ndarray, rng: np.random.Generator) -> int:
    """The fewest, by doubling, with which the log-likelihood is steady enough at most of these points."""
    count, most = PARTICLES
    repeats = max(8, 48 // len(points))
    while count < most:
        each = filters.log_likelihoods(np.repeat(points, repeats, axis=0), count, rng).reshape(-1, repeats)
        if (
            np.median(np.maximum(each, -1e9).var(axis=1, ddof=1) + 1e9 * np.isinf(each).any(axis=1))
            <= TARGET_VARIANCE
        ):
            break
        count *= 2
    return count
