"""One control step for fifty drones, beside pytorch-mppi on one thread of the processor.

    pip install torch pytorch-mppi
    OMP_NUM_THREADS=1 python benchmarks/swarm_mppi.py

MPPI cannot choose targets, so it is told the assignment that kineplan ends with, and solves 50 pairs of drone
and target where kineplan solves 500. Its controls pass through kineplan's safety filter, whose time it is not
charged. It plans to the horizon, with the problem's own costs and a penalty inside the obstacles' clearance.
It starts from the optimal controls for empty space, and gets ten untimed iterations before the first step.
Neither controller plans for the other drones or for the speed limit.
"""

import sys
import time

import numpy as np
import torch
from pytorch_mppi.mppi import MPPI_Batched
from swarm_flight import DRONES, FIRST_LAYOUT, arrivals, layout, step_times

from kineplan.swarm import Ball, Controller, simulate
from kineplan.swarm.baselines import cheapest_end_costs

PENALTY = 100.0
# The best of a search on layout 0: run this script with the argument "tune".
EXPLORATION = 0.05
TEMPERATURE = 0.03


def tensor(values):
    return torch.tensor(np.asarray(values), dtype=torch.float32)


class MppiController(Controller):
    """It runs one episode, in order."""

    def __init__(self, problem, assignment, samples, exploration, temperature):
        self.mppi = None
        super().__init__(problem)
        self.times = []
        self.dt = problem.horizon / problem.steps
        self.targets = problem.targets[assignment]
        self.goals = tensor(np.pad(self.targets, ((0, 0), (0, 3)))).repeat_interleave(samples, 0)
        obstacles = problem.agents[0].avoided.obstacles
        balls = [each for each in obstacles if isinstance(each, Ball)]
        boxes = [each for each in obstacles if not isinstance(each, Ball)]
        self.centres = tensor([each.centre for each in balls])
        self.radii = tensor([each.radius for each in balls])
        self.middles = tensor([(each.lower + each.upper) / 2 for each in boxes])
        self.halves = tensor([(each.upper - each.lower) / 2 for each in boxes])
        torch.manual_seed(0)
        self.mppi = MPPI_Batched(
            self.dynamics,
            self.running_cost,
            6,
            exploration**2 * torch.eye(3),
            DRONES,
            num_samples=samples,
            horizon=problem.steps,
            lambda_=temperature,
            step_dependent_dynamics=True,
        )
        # The library charges λuᵀΣ⁻¹ε for effort. The running cost below charges the problem's own instead.
        self.mppi._compute_action_cost = torch.zeros_like
        share = (np.arange(problem.steps)[:, None] + 0.5) / problem.steps
        way = self.targets - problem.start[:, :3]
        self.mppi.U = tensor(6 * way[:, None] * (1 - 2 * share) / problem.horizon**2)
        for _ in range(10):
            self.mppi.command(tensor(problem.start), shift_nominal_trajectory=False)

    def dynamics(self, state, control, step):
        velocity = state[:, 3:] + self.dt * control
        return torch.cat([state[:, :3] + self.dt / 2 * (state[:, 3:] + velocity), velocity], 1)

    def running_cost(self, state, control, step):
        position = state[:, :3]
        depth = (self.radii - torch.cdist(position, self.centres)).clamp(min=0).sum(1)
        depth += (self.halves - (position[:, None] - self.middles).abs()).amin(2).clamp(min=0).sum(1)
        cost = self.dt * ((control**2).sum(1) / 2 + PENALTY * depth)
        if step == self.mppi.T - 1:
            cost += float(self.problem.stiffness) / 2 * ((state - self.goals) ** 2).sum(1)
        return cost

    def decide(self, state, at):
        decision = super().decide(state, at)
        if self.mppi is None or at >= self.problem.horizon or np.ndim(state) < 3:
            return decision
        started = time.process_time()
        wanted = self.mppi.command(tensor(state[0]), shift_nominal_trajectory=False)
        self.times.append(1e3 * (time.process_time() - started))
        wanted = wanted.double().numpy()[None]
        self.mppi.U = self.mppi.U[:, 1:]
        self.mppi.T -= 1
        safe = self.filter(state, at, wanted, self.targets[None])
        return decision._replace(controls=safe, unfiltered_controls=wanted)


def measure(run, times):
    faults = (run.collided | run.too_close).sum()
    return np.mean(times), run.effort.mean(), cheapest_end_costs(run).mean(), arrivals(run), faults


def with_mppi(ours, samples, exploration=EXPLORATION, temperature=TEMPERATURE):
    controller = MppiController(ours.problem, ours.reached[0], samples, exploration, temperature)
    return measure(simulate(controller, episodes=1, threads=1, unfiltered_episodes=0), controller.times)


def row(name, results):
    milliseconds, effort, cost, arrived, faults = np.mean(results, 0)
    print(
        f"| {name} | {milliseconds:.1f} | {effort:.0f} | {cost:.0f} | {arrived:.0%} | {faults:g} |",
        flush=True,
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    tuning = sys.argv[1:] == ["tune"]
    print(
        "| Controller | Mean step, ms | Effort | Cost | Arrived | Drones in collisions |"
        "\n|---|---|---|---|---|---|"
    )
    seeds = [0] if tuning else [FIRST_LAYOUT, FIRST_LAYOUT + 1]
    controllers = [Controller(layout(seed, look_ahead=False)) for seed in seeds]
    runs = [simulate(controller, episodes=1, threads=1, unfiltered_episodes=0) for controller in controllers]
    row(
        "kineplan", [measure(run, step_times(each, run)) for each, run in zip(controllers, runs, strict=True)]
    )
    if tuning:
        for exploration in (0.05, 0.15, 0.4):
            for temperature in (0.03, 0.3):
                row(
                    f"σ = {exploration}, λ = {temperature}",
                    [with_mppi(runs[0], 32, exploration, temperature)],
                )
    else:
        for samples in (8, 32, 128, 512):
            row(f"pytorch-mppi, {samples} samples", [with_mppi(run, samples) for run in runs])
