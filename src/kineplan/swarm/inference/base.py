"""What all methods of inference share."""

import math
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from kineplan.compiled import inline
from kineplan.errors import TooLargeError
from kineplan.swarm.checks import Floats

MAX_EXACT_SIZE = 2**23  # table entries that an exact method may visit for one state of the team


class Marginals(NamedTuple):
    """The result of inference for a batch of states."""

    probabilities: Floats  # p(s_a = j): (batch, agents, targets)
    log_normaliser: Floats  # (batch,), −inf where no assignment is allowed
    converged: NDArray[np.bool_]  # (batch,)


class Method(Protocol):
    """Finds the marginals of p(s) ∝ exp(Σ_a field[a, s_a] − E(s)/λ), where E leaves out the preferences."""

    name: str
    exact: bool
    size: int  # roughly, the table entries visited for one state

    def __call__(self, field: Floats) -> Marginals: ...


def refusal(method: str, need: str) -> TooLargeError:
    """The error for an exact `method` that would `need` too much."""
    return TooLargeError(
        f"The problem is too large for {method}: it needs {need}. The limit is {MAX_EXACT_SIZE:,} entries."
    )


def about(size: int | float) -> str:
    """A size that may be astronomical, for a message."""
    return f"{size:,.0f}" if size < 1e12 else f"over 10^{math.floor(math.log10(size))}"


@inline
def normalise(values: Floats, start: int, count: int) -> float:
    """Turn `count` log weights into probabilities in place, and return the log of their sum.

    A weight below 1e-140 of the largest counts as 0.
    """
    top = -np.inf
    for i in range(start, start + count):
        top = max(top, values[i])
    total = 0.0
    for i in range(start, start + count):
        gap = values[i] - top  # NaN if all is forbidden, which gives zeros
        values[i] = 1.0 if gap == 0 else math.exp(gap) if gap > -323 else 0.0
        total += values[i]
    if total <= 1.0:
        return top
    scale = 1.0 / total
    for i in range(start, start + count):
        values[i] *= scale
    return top + math.log(total)
