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
    states: Floats  # (episodes, steps + 1, agents, state), at `problem.times`
    expected_targets: Floats  # (episodes, steps, agents, dimension), at the start of each step
    reached: NDArray[np.intp]  # (episodes, agents): the target nearest to each agent's end
    effort: Floats  # ∫ ½uᵀRu dt
    state_cost: Floats  # ∫ V dt, without the infinite cost of a collision
    end_cost: Floats  # φ; for hard targets, E of the nearest allowed assignment
    collided: NDArray[np.bool_]  # (episodes, agents)
    converged: NDArray[np.bool_]  # (episodes, steps)
    effective_samples: Floats  # the least in each episode; infinite without sampling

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
        if share := facts["collision_share"]:
            lines.append(
                f"Collisions, which are not in the cost: {share:.1%} of agents (clearance cuts them)"
            )
        if facts["forbidden_end_share"]:
            lines.append(
                f"Nearest targets break a hard rule in {facts['forbidden_end_share']:.1%} of episodes"
            )
        return "\n".join(lines)

    @property
    def costs(self) -> Floats:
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
