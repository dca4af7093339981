"""The gradient of the expected reward, from backward messages and the paths that they fail to explain.

The message w_m(t) is the value of one more individual of species m. It runs backward from the horizon:

    −dw_m/dt = r_m + Σ_v [h_v(x + e_m) − h_v(x)] Δ_v·w.

An event v then earns Δ_v·w, and ∂J/∂c_v ≈ ∫ g_v Δ_v·w dt. That has little noise however many agents there
are, but it takes the value as linear in the counts, which is wrong for one gene copy. The likelihood-ratio
estimate behind equation 16 is the reverse: unbiased, and drowned in noise by many agents.

They combine exactly. With M = Σ_v ∫ Δ_v·w (dN_v − h_v dt), the luck of a path as the messages see it, and
S the path's score, E[S·M] is the message estimate. So for any β,

    ∂J = β·(message estimate) + E[S·(R − β·M − baseline)].

β comes from regressing R on M. The second term corrects the first, and counts as far as it stands out from
its own noise.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.linalg import splu

from kineplan.compiled import lean_kernel
from kineplan.kinetics.control.path_samples import Sample
from kineplan.kinetics.models.expressions import names
from kineplan.kinetics.models.model import Model
from kineplan.kinetics.models.network import Network
from kineplan.kinetics.simulation.hazards import copy, law, refresh

PATHS_FOR_MESSAGES = 128
DENSE_UP_TO = 120  # Species.
_STAGE = 1 - math.sqrt(0.5)  # Of the two-stage L-stable Runge-Kutta method: fast species make w stiff.


def gradient(
    model: Model,
    sample: Sample,
    earned: np.ndarray,
    marginal: np.ndarray,
    reactions: np.ndarray,
    slopes: sparse.csr_array,
) -> np.ndarray:
    """∂J by each control value, given the slopes of the rate constants of `reactions`."""
    rates, constants = model.coefficients(sample.times[:-1])
    count = len(model.species)
    paths = len(earned)
    opening, average = messages(model, sample, rates, constants, marginal[:, :count])
    credit = average @ model.stoichiometry.T
    luck = np.einsum("kjv,jv->kj", sample.firings, credit) - np.einsum(
        "kjv,jv->kj", sample.exposure, credit * rates
    )
    predicted = _centred(to_go(luck) + np.einsum("kjm,jm->kj", sample.states[:, :-1, :count], opening))
    actual = _centred(to_go(earned)[:, :-1])
    spread = (predicted**2).sum(axis=0)
    trust = np.divide((predicted * actual).sum(axis=0), spread, out=np.ones(len(spread)), where=spread > 0)
    trust = np.clip(trust, 1e-3, 1)
    exposure = sample.exposure[:, :, reactions]
    rates = rates[:, reactions]
    estimate = (trust[:, None] * credit[:, reactions] * exposure.mean(axis=0)).ravel() @ slopes
    score = sample.firings[:, :, reactions] / np.where(rates > 0, rates, 1) - exposure * (rates > 0)
    each = (score * (actual - trust * predicted)[:, :, None]).reshape(paths, -1) @ slopes
    correction = each.mean(axis=0)
    noise = each.var(axis=0) / paths * max(1, 2 * math.log(each.shape[1]))
    return estimate + np.where(
        correction**2 > noise, correction - noise / np.where(correction, correction, 1), 0
    )


def to_go(values: np.ndarray) -> np.ndarray:
    """For each path and interval, the sum from there to the end."""
    return values[:, ::-1].cumsum(axis=1)[:, ::-1]


def _centred(values: np.ndarray) -> np.ndarray:
    return values - values.mean(axis=0)


def messages(
    model: Model, sample: Sample, rates: np.ndarray, constants: np.ndarray, marginal: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Intervals × species: w at the start of each interval, and its mean over the interval."""
    net = _with_shared_readers(model)
    count = len(model.species)
    readers = net.readers[: net.reader_start[count]].astype(int)
    rises = np.zeros((len(rates), len(readers)))
    states = np.ascontiguousarray(sample.states[:PATHS_FOR_MESSAGES])
    _rises(net, states, constants, count, np.zeros(net.size), np.zeros(len(net.laws)), rises)
    # Entry (m, n) of the Jacobian sums, over the readers v of m, the rise of h_v times its change of n.
    terms = model.stoichiometry[readers].tocoo()
    row = np.repeat(np.arange(count), np.diff(net.reader_start[: count + 1]))[terms.row]
    entries = (rises * rates[:, readers])[:, terms.row] * terms.data * np.diff(sample.times)[:, None]
    opening = np.empty_like(marginal[:-1])
    average = np.empty_like(marginal[:-1])
    w = marginal[-1]
    with np.errstate(all="ignore"):
        for j in reversed(range(len(rates))):
            solve = _solver(-_STAGE * entries[j], row, terms.col, count)
            first = solve(w + _STAGE * marginal[j])
            w = opening[j] = solve(w + (1 / _STAGE - 1) * (first - w) + _STAGE * marginal[j])
            average[j] = (1 - _STAGE) * first + _STAGE * w
            if j in sample.reset_intervals:
                w[list(sample.reset)] = opening[j, list(sample.reset)] = 0
    # Messages that overflow explain nothing, and leave the gradient to the correction.
    return np.where(np.abs(opening) < 1e100, opening, 0), np.where(np.abs(average) < 1e100, average, 0)


def _with_shared_readers(model: Model) -> Network:
    """The network, in which a rate that reads a shared output counts as a reader of that output's species."""
    net = model.network
    structure = model.structure
    if not structure.shared_readers:
        return net
    reads = sparse.csr_array((np.ones(len(net.readers)), net.readers, net.reader_start)).tolil()
    reads.resize(net.size, len(net.laws))
    for output, reactions in structure.shared_readers.items():
        rows = [structure.column[name] for name in names(structure.outputs[output]) if name in model.species]
        reads[np.ix_(rows, reactions)] = 1
    table = reads.tocsr()
    return net._replace(reader_start=table.indptr.astype(np.uint32), readers=table.indices.astype(np.uint32))


def _solver(entries: np.ndarray, row: np.ndarray, column: np.ndarray, size: int) -> Callable[..., np.ndarray]:
    """A function that solves (I + A) x = b, for the matrix A with these entries."""
    if size > DENSE_UP_TO:
        return splu(
            sparse.eye_array(size, format="csc") + sparse.csc_array((entries, (row, column)), (size, size))
        ).solve
    matrix = np.eye(size) + np.bincount(row * size + column, entries, size * size).reshape(size, size)
    factors, pivots, _ = lapack.dgetrf(matrix)
    return lambda b: lapack.dgetrs(factors, pivots, b)[0]


@lean_kernel
def _rises(
    net: Network,
    states: np.ndarray,
    constants: np.ndarray,
    species: int,
    memory: np.ndarray,
    laws: np.ndarray,
    rises: np.ndarray,
) -> None:
    """g_v(x + e_m) − g_v(x) for each interval and each reader v of each species m, averaged over paths.

    A path counts in proportion to its x_m. That gives the fate of a typical individual, and keeps paths on
    which an epidemic died out from promising endless growth.
    """
    for j in range(len(rises)):
        copy(memory, states.shape[2], constants[j])
        for path in range(2 * len(states)):
            copy(memory, 0, states[path // 2, j + path % 2])
            refresh(net, memory)
            for v in range(len(laws)):
                laws[v] = law(net.laws, net.code, v, memory)
            for m in range(species):
                weight = memory[m] + 1e-6
                memory[m] += 1
                refresh(net, memory)
                for i in range(net.reader_start[m], net.reader_start[m + 1]):
                    rise = law(net.laws, net.code, net.readers[i], memory) - laws[net.readers[i]]
                    rises[j, i] += weight * rise if abs(rise) < np.inf else 0.0
                memory[m] -= 1
        for m in range(species):
            total = 0.0
            for path in range(2 * len(states)):
                total += states[path // 2, j + path % 2, m] + 1e-6
            for i in range(net.reader_start[m], net.reader_start[m + 1]):
                rises[j, i] /= total
