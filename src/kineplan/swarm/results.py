"""What a run of episodes leaves: arrays, a table and a summary."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from kineplan.swarm.checks import Floats
from kineplan.swarm.problem import Problem

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Episodes:
    """Closed-loop episodes. The first axis of each array is the episode."""

    problem: Problem
    seed: int
    inference: str
    exact: bool
    solvers: tuple[str, ...]
    cost_to_go: float  # J at the start
    out_of_reach: float  # the miss that the limits force on some agent in any allowed assignment, or 0
    states: Floats  # (episodes, steps + 1, agents, state), at `problem.times`
    expected_targets: Floats  # (episodes, steps, agents, dimension), at the start of each step
    reached: NDArray[np.intp]  # (episodes, agents): the target nearest to each agent's end
    effort: Floats  # ∫ ½uᵀRu dt
    state_cost: Floats  # ∫ V dt, without the infinite cost of a collision
    end_cost: Floats  # φ; for hard targets, E of the nearest allowed assignment
    collided: NDArray[np.bool_]  # (episodes, agents)
    converged: NDArray[np.bool_]  # (episodes, steps)
    effective_samples: Floats  # the least in each episode; infinite without sampling
    misses: Floats  # (episodes, agents): from each agent's end to the nearest target
    filter_share: Floats  # the share of the agents' controls that the safety filter changed
    filter_cost: Floats  # for the first episodes only: their cost, less that of the optimal control alone
    least_distances: Floats  # (episodes, steps): between two agents; no steps unless a distance is kept
    too_close: NDArray[np.bool_]  # (episodes, agents): came within the safety distance of another
    limit_use: Floats  # the largest speed or acceleration as a share of its limit; 0 without limits

    def __repr__(self) -> str:
        return f"<{len(self.states)} episodes of {self.problem.name!r}, mean cost {self.mean_cost:.6g}>"

    def __str__(self) -> str:
        facts = self.summary()
        error = f" ± {self.cost_standard_error:.2g}" if math.isfinite(self.cost_standard_error) else ""
        ideal = "" if self.problem.stiffness is None else f" (J, in continuous time: {self.cost_to_go:.5g})"
        kind = "exact" if self.exact else f"approximate; converged in {facts['converged_share']:.2%} of steps"
        counts = facts["usual_head_counts"]
        lines = [
            "{problem}: agents {agents}, targets {targets}, steps {steps}, episodes {episodes}".format(
                **facts
            ),
            f"Mean cost: {self.mean_cost:.5g}{error}{ideal}",
            f"Inference: {self.inference} ({kind})",
        ]
        if 1 < len(counts) <= 20:
            lines.append(f"Usual head counts: {counts} in {facts['usual_head_counts_share']:.1%} of episodes")
        if facts["least_effective_samples"] is not None:
            lines.append(f"Least effective sample size: {facts['least_effective_samples']:.1f} paths")
        lines += self._safety_lines(facts)
        if facts["forbidden_end_share"]:
            lines.append(
                f"Nearest targets break a hard rule in {facts['forbidden_end_share']:.1%} of episodes"
            )
        return "\n".join(lines)

    def _safety_lines(self, facts: dict[str, Any]) -> list[str]:
        problem = self.problem
        lines = []
        if self.out_of_reach > 0:
            lines.append(
                f"Out of reach: at its limits, an agent must end {self.out_of_reach:.3g} or more short of "
                "its target. Give a longer horizon or higher limits."
            )
        if facts["filter_share"] or self.filter_cost.any():
            price = ""
            if math.isfinite(facts["mean_filter_cost"]):
                price = f"; safety cost {facts['mean_filter_cost']:.3g} in all"
                price += f" (episodes compared: {len(self.filter_cost)})"
            lines.append(f"Safety filter: changed {facts['filter_share']:.1%} of controls{price}")
        if facts["least_distance"] is not None:
            lines.append(
                f"Least distance between agents: {facts['least_distance']:.3g} "
                f"(limit {problem.safety.distance:g})"
            )
        if facts["limit_use"] is not None:
            lines.append(f"Highest speed or acceleration: {facts['limit_use']:.1%} of its limit")
        if facts["arrival_share"] is not None:
            lines.append(f"Arrived within {problem.arrival_radius:g}: {facts['arrival_share']:.1%} of agents")
        elif facts["filter_share"] or not all(agent.is_linear for agent in problem.kinds):
            lines.append(
                f"Miss of the nearest target: mean {facts['mean_miss']:.3g}, largest {self.misses.max():.3g}"
            )
        remedy = "give more steps"
        if any(agent.max_acceleration < math.inf for agent in problem.kinds):
            remedy = "give more steps, less noise or a higher max_acceleration"
        if share := facts["collision_share"]:
            advice = remedy if problem.safety.obstacles else "the safety filter is off"
            lines.append(f"Collisions, which are not in the cost: {share:.1%} of agents ({advice})")
        elif any(each.is_solid for each in problem.terrain.obstacles):
            lines.append("Collisions with obstacles: none")
        if share := facts["too_close_share"]:
            lines.append(f"Too close to another: {share:.1%} of agents ({remedy})")
        return lines

    @property
    def costs(self) -> Floats:
        """Each episode's total."""
        return self.effort + self.state_cost + self.end_cost

    @property
    def mean_cost(self) -> float:
        return float(self.costs.mean())

    @property
    def cost_standard_error(self) -> float:
        """NaN for a single episode, or if one broke a hard rule."""
        if len(self.costs) < 2 or math.isinf(self.mean_cost):
            return math.nan
        return float(self.costs.std(ddof=1)) / math.sqrt(len(self.costs))

    @property
    def positions(self) -> Floats:
        """(episodes, steps + 1, agents, dimension)"""
        return self.problem.positions(self.states)

    @property
    def head_counts(self) -> NDArray[np.intp]:
        """(episodes, targets): how many agents ended nearest to each target."""
        return self.problem.graph.count(self.reached)

    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`."""
        problem = self.problem
        radius = problem.arrival_radius
        has_limits = any(agent.has_limits for agent in problem.kinds)
        outcomes, frequency = np.unique(self.head_counts, axis=0, return_counts=True)
        return {
            "problem": problem.name,
            "agents": len(problem.agents),
            "targets": len(problem.targets),
            "steps": len(problem.times) - 1,
            "episodes": len(self.states),
            "seed": self.seed,
            "mean_cost": self.mean_cost,
            "cost_standard_error": self.cost_standard_error,
            "cost_to_go": self.cost_to_go,
            "mean_effort": float(self.effort.mean()),
            "mean_state_cost": float(self.state_cost.mean()),
            "mean_end_cost": float(self.end_cost.mean()),
            "inference": self.inference,
            "exact_inference": self.exact,
            "converged_share": float(self.converged.mean()),
            "solvers": list(self.solvers),
            "least_effective_samples": float(self.effective_samples.min())
            if "sampling" in self.solvers
            else None,
            "collision_share": float(self.collided.mean()),
            "too_close_share": float(self.too_close.mean()),
            "least_distance": float(self.least_distances.min()) if problem.keeps_distance else None,
            "limit_use": float(self.limit_use.max()) if has_limits else None,
            "filter_share": float(self.filter_share.mean()),
            "mean_filter_cost": float(self.filter_cost.mean()) if len(self.filter_cost) else math.nan,
            "out_of_reach": self.out_of_reach,
            "mean_miss": float(self.misses.mean()),
            "arrival_share": None if radius is None else float((self.misses <= radius).mean()),
            "forbidden_end_share": float(np.isinf(problem.graph.cost(self.reached)).mean()),
            "usual_head_counts": outcomes[frequency.argmax()].tolist(),
            "usual_head_counts_share": float(frequency.max() / frequency.sum()),
        }

    def trajectories(self) -> "pd.DataFrame":
        """A row for each episode, time and agent, with the state in the columns x0, x1, ..."""
        import pandas as pd

        episode, step, agent = np.indices(self.states.shape[:3], np.int32).reshape(3, -1)
        times = np.array([float(f"{time:.12g}") for time in self.problem.times])
        states = self.states.reshape(len(agent), -1)
        columns = {f"x{axis}": column for axis, column in enumerate(states.T)}
        return pd.DataFrame({"episode": episode, "time": times[step], "agent": agent, **columns})
