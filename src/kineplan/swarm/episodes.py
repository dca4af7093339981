"""Closed-loop episodes, run in batches.

The control is found at the start of each step and held through it. Episode i draws its noise from the seed
and i alone, so two controllers meet the same noise.
"""

from concurrent.futures import Executor
from functools import partial
from itertools import pairwise

import numpy as np

from kineplan.errors import InputError
from kineplan.parallel import run_tasks
from kineplan.progress import progress_bar
from kineplan.swarm import checks
from kineplan.swarm.agents import square_root
from kineplan.swarm.controller import Controller
from kineplan.swarm.problem import Problem
from kineplan.swarm.record import SafetyRecord
from kineplan.swarm.results import Episodes

_BATCH_WORK = 1_000_000  # table entries that a task visits in one step
_WORK_PER_PAIR = {"routes": 2_000, "sampling": _BATCH_WORK}  # for each agent and target, in the same unit
_MAX_BATCH = 250


def simulate(
    subject: Problem | Controller,
    *,
    episodes: int = 100,
    seed: int = 0,
    unfiltered_episodes: int = 20,
    threads: int | None = None,
    executor: Executor | None = None,
) -> Episodes:
    """Run closed-loop episodes. The result is the same on any threads or executor.

    subject: a controller, or a problem to run under its optimal one.
    episodes: how many to run.
    seed: of the agents' noise.
    unfiltered_episodes: to price safety, this many of the first episodes run again under the optimal
        control alone.
    threads: how many to use on this machine, by default all cores.
    executor: where to run batches of episodes instead, such as a `kineplan.parallel.Cluster`.
    """
    problem = subject if isinstance(subject, Problem) else subject.problem
    episodes = check_episodes(problem, episodes)
    seed = checks.whole(seed, "seed", 0, 2**128)
    controller = Controller(subject) if isinstance(subject, Problem) else subject
    compared = min(checks.whole(unfiltered_episodes, "unfiltered_episodes", 0, checks.MAX_STORED), episodes)
    run = partial(_run, seed=seed, threads=threads, executor=executor)
    arrays = run(controller, episodes, "Running episodes")
    filter_cost = np.zeros(compared)
    unfiltered = controller.without_safety()
    if compared and (controller.look_ahead is not None or arrays["filter_share"][:compared].any()):
        try:
            without = run(unfiltered, compared, "Pricing the safety filter")
        except InputError:  # Without the filter, an agent went through a wall to where it is cut off.
            filter_cost = np.zeros(0)
        else:
            with np.errstate(invalid="ignore"):  # Both may have broken a hard rule.
                for name in ("effort", "state_cost", "end_cost"):
                    filter_cost += arrays[name][:compared] - without[name]
    return Episodes(
        problem=problem,
        seed=seed,
        inference=controller.inference.name,
        exact=controller.inference.exact,
        solvers=tuple(dict.fromkeys(solver.name for solver in controller.solvers.values())),
        cost_to_go=float(unfiltered.decide(problem.start, 0.0).cost_to_go),
        out_of_reach=0.0 if controller.reach is None else controller.reach.least_miss,
        filter_cost=filter_cost,
        **arrays,
    )


def _run(
    controller: Controller,
    episodes: int,
    label: str,
    *,
    seed: int,
    threads: int | None,
    executor: Executor | None,
) -> dict[str, np.ndarray]:
    """The arrays of `Episodes`, by name. `label` names the progress bar."""
    batch = _batch_size(controller)
    tasks = [range(first, min(first + batch, episodes)) for first in range(0, episodes, batch)]
    arrays: dict[str, np.ndarray] = {}
    with progress_bar(label, episodes) as advance:
        parts = run_tasks(_run_batch, (controller, seed), tasks, executor=executor, threads=threads)
        for task, part in zip(tasks, parts, strict=True):
            arrays = arrays or {name: np.empty((episodes, *a.shape[1:]), a.dtype) for name, a in part.items()}
            for name, array in part.items():
                arrays[name][task.start : task.stop] = array
            advance(len(task))
    return arrays


def check_episodes(problem: Problem, episodes: int) -> int:
    """Refuse more episodes than can be stored."""
    episodes = checks.whole(episodes, "episodes", 1, checks.MAX_STORED)
    if (size := episodes * len(problem.times) * problem.start.size) > checks.MAX_STORED:
        raise InputError(
            f"{episodes:,} episodes need {size:,} numbers for their trajectories, and the limit is "
            f"{checks.MAX_STORED:,}. Run fewer episodes or steps."
        )
    return episodes


def _batch_size(controller: Controller) -> int:
    pairs = controller.problem.graph.preferences.size
    per_pair = max(_WORK_PER_PAIR.get(solver.name, 10) for solver in controller.solvers.values())
    return min(max(_BATCH_WORK // (controller.inference.size + per_pair * pairs), 1), _MAX_BATCH)


def _run_batch(shared: tuple[Controller, int], episodes: range) -> dict[str, np.ndarray]:
    controller, seed = shared
    problem = controller.problem
    count = len(episodes)
    steps = len(problem.times) - 1
    n = len(problem.agents)
    noise = np.array(
        [np.random.default_rng([seed, i]).standard_normal((steps, *problem.start.shape)) for i in episodes]
    )
    states = np.zeros((count, steps + 1, *problem.start.shape))
    states[:, 0] = problem.start
    expected = np.empty((count, steps, n, problem.targets.shape[1]))
    effort, state_cost = np.zeros((2, count))
    collided = np.zeros((count, n), bool)
    converged = np.empty((count, steps), bool)
    effective = np.full(count, np.inf)
    record = SafetyRecord(problem, count)
    for step, (first, last) in enumerate(pairwise(problem.times.tolist())):
        decision = controller.decide(states[:, step], first)
        expected[:, step] = decision.expected_targets
        converged[:, step] = decision.converged
        if decision.effective_samples is not None:
            effective = np.minimum(effective, decision.effective_samples.min(1))
        for agent, members in problem.kinds.items():
            k = agent.state_size
            before = states[:, step, members, :k]
            controls = decision.controls[:, members, : agent.control_size]
            flow, response, covariance = agent.transition(last - first)
            push = agent.constant_drift + agent.push(before, first) + controls @ agent.control_matrix.T
            after = (
                before @ flow.T + push @ response.T + noise[:, step, members, :k] @ square_root(covariance)
            )
            states[:, step + 1, members, :k] = after
            effort += (controls @ agent.control_cost * controls).sum((1, 2)) * (last - first) / 2
            if not agent.is_linear:
                cost, hit = agent.running_cost(before, after, first, last, agent.terrain)
                state_cost += cost.sum(1)
                collided[:, members] |= hit
        if controller.filter is not None:
            record.add(step, decision, states[:, step], states[:, step + 1])
    ends = problem.positions(states[:, -1])
    distances = ((ends[:, :, None] - problem.targets) ** 2).sum(3)
    reached = distances.argmin(2)
    if problem.stiffness is None:
        end_cost = problem.graph.cost(reached)
        if (broken := np.isinf(end_cost)).any():  # The last step's noise can blur which target was meant.
            end_cost[broken] = problem.graph.cost(_nearest_allowed(controller, distances[broken]))
    else:
        end_cost = controller.decide(states[:, -1], problem.horizon).cost_to_go
    return {
        "states": states,
        "expected_targets": expected,
        "reached": reached,
        "effort": effort,
        "state_cost": state_cost,
        "end_cost": end_cost,
        "collided": collided,
        "converged": converged,
        "effective_samples": effective,
        "misses": np.sqrt(distances.min(2)),
        **record.arrays,
    }


def _nearest_allowed(controller: Controller, distances: checks.Floats) -> np.ndarray:
    """The allowed assignment with the least sum of squared distances, by inference on a very sharp field."""
    forbidden = np.isinf(controller.problem.graph.preferences)
    field = np.where(forbidden, -np.inf, -1e9 * distances / distances.max((1, 2), keepdims=True))
    return controller.inference(field).probabilities.argmax(2)
