"""The agent's path to a target when nothing is in the way: a Gaussian bridge at a few times, the knots.

Under the closed-form control, the positions at the knots are jointly Gaussian. Their mean is a part that
depends on the state plus a part that depends on the target. Their covariance depends on neither, so one
bridge serves every agent and target.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kineplan.swarm.agents import Transition
from kineplan.swarm.checks import Floats
from kineplan.swarm.solvers.gaussian import Gaussian


class Bridge(NamedTuple):
    """The mean path from the state x to target j is `from_state` @ x + `from_target[j]`."""

    from_state: Floats  # (knots, dimension, state)
    from_target: Floats  # (targets, knots, dimension)
    covariance: Floats  # (knots × dimension, knots × dimension)
    spread: Floats  # (knots,): the largest standard deviation of a coordinate


def bridge_at(linear: Gaussian, times: Floats) -> Bridge:
    """The bridge of the closed form `linear`, with knots at `times`, which run from now to the horizon."""
    agent = linear.agent
    d = agent.dimension
    to_position = agent.output_matrix[:d]
    size = len(times) * d

    # The natural dynamics. At each knot the state is flow @ x + offset, plus noise with `variance`.
    flow = np.eye(agent.state_size)
    offset = np.zeros(agent.state_size)
    variance = np.zeros_like(flow)
    cross = np.zeros((agent.state_size, size))  # between the state and the positions so far
    from_state = np.zeros((size, agent.state_size))
    from_state[:d] = to_position
    drifted = np.zeros(size)
    covariance = np.zeros((size, size))
    steps: dict[str, Transition] = {}
    for knot, (first, last) in enumerate(pairwise(times.tolist()), 1):
        if (duration := f"{last - first:.10g}") not in steps:
            steps[duration] = agent.transition(last - first)
        step = steps[duration]
        rows = slice(knot * d, (knot + 1) * d)
        flow = step.flow @ flow
        offset = step.flow @ offset + step.response @ agent.constant_drift
        variance = step.flow @ variance @ step.flow.T + step.covariance
        cross = step.flow @ cross
        cross[:, rows] = variance @ to_position.T
        from_state[rows] = to_position @ flow
        drifted[rows] = to_position @ offset
        covariance[rows] = to_position @ cross
    covariance = np.tril(covariance) + np.tril(covariance, -1).T

    # The target acts as a noisy observation of the output at the horizon.
    forecast = linear.forecast(times[0])
    with_end = agent.output_matrix @ cross
    gain = np.linalg.solve(forecast.covariance, with_end).T
    covariance -= gain @ with_end
    return Bridge(
        (from_state - gain @ forecast.reach).reshape(len(times), d, -1),
        (drifted + (linear.goals - forecast.offset) @ gain.T).reshape(-1, len(times), d),
        covariance,
        np.sqrt(np.maximum(np.diag(covariance).reshape(-1, d).max(1), 0.0)),
    )
