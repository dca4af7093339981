"""`kineplan kinetics optimize`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from kineplan.cli.kinetics import common
from kineplan.cli.kinetics.common import (
    OBSERVE_HELP,
    DataUntil,
    Figures,
    MaxCount,
    Method,
    ModelFile,
    Particles,
    Reset,
    Scale,
    Settings,
    Start,
    TimeColumn,
)
from kineplan.cli.options import OUT, Out, Scheduler, Seed, Threads, option
from kineplan.errors import InputError


def optimize(
    model: ModelFile,
    control: Annotated[list[str], option("NAME[=LOW:HIGH]", "A rate, time or threshold. Repeatable.")],
    reward: Annotated[str, option("EXPRESSION", "Earned per unit of time.")] = "0",
    cost: Annotated[str, option("EXPRESSION", "Paid per unit of time. It may name the controls.")] = "0",
    final_reward: Annotated[str, option("EXPRESSION", "Earned at the horizon.")] = "0",
    until: Annotated[float | None, option("T", "The horizon.")] = None,
    discount: Annotated[float, option("GAMMA", "The worth of a reward one unit of time later.")] = 1,
    every: Annotated[float | None, option("T", "Give each control a new value this often.")] = None,
    period: Annotated[float | None, option("T", "Repeat those values, as by time of day.")] = None,
    update: Annotated[str, option("messages|paper", "The default M-step, or equation 18.")] = "messages",
    epochs: Annotated[int, typer.Option(min=1, help="Epochs of the search.")] = 20,
    runs: Annotated[int | None, typer.Option(min=8, help="Paths an epoch.  [default: 64 to 2048]")] = None,
    steps: Annotated[
        int | None, option("N", "Even steps on which to sum rewards.  [default: adaptive]", min=1)
    ] = None,
    data: Annotated[Path | None, option("FILE", "Filter these data, and plan from their last time.")] = None,
    observe: Annotated[list[str] | None, option("SPEC", OBSERVE_HELP)] = None,
    conditioned: Annotated[bool, typer.Option("--conditioned", help="Condition on --data instead.")] = False,
    posterior: Annotated[
        Path | None, option("FILE", "Average over these draws of the parameters, given --data.")
    ] = None,
    time: TimeColumn = None,
    data_until: DataUntil = None,
    particles: Particles = 1000,
    reset: Reset = None,
    settings: Settings = None,
    scale: Scale = None,
    start: Start = 0,
    method: Method = "exact",
    max_count: MaxCount = None,
    figure: Figures = True,
    out: Out = OUT,
    seed: Seed = 0,
    threads: Threads = None,
    scheduler: Scheduler = None,
) -> None:
    """Find the policy with the best expected reward (Algorithm 2). Writes rates.csv, epochs.csv and more."""
    import pandas as pd

    from kineplan import kinetics
    from kineplan.cli.kinetics import specs
    from kineplan.parallel import cluster_or_local

    if bool(data) != bool(observe) or ((conditioned or posterior) and not data):
        raise InputError("--data and --observe go together, and --conditioned and --posterior need both.")
    if conditioned and posterior:
        raise InputError("Give either --conditioned or --posterior.")
    inputs = [file for file in (model, data, posterior) if file]
    common.check_outputs(out, ["rates.csv", "epochs.csv", "moments.csv"], inputs)
    history = common.load_history(data, observe, reset, time, data_until) if data and observe else None
    network = common.load_model(model, scale, settings, history)
    controls = [specs.control(spec, "--control", every, period) for spec in control]
    goal = dict[str, Any](cost=cost, final_reward=final_reward, discount=discount, update=update)
    with cluster_or_local(scheduler) as executor:
        options = dict[str, Any](
            seed=seed, start=start, method=method, max_count=max_count, threads=threads, executor=executor
        )
        if history and conditioned:
            goal["history"] = history
        elif history and posterior:
            goal["initial"] = kinetics.read_posterior(
                posterior, network, history, particles=particles, **options
            )
        elif history:
            tracker = kinetics.ParticleFilter(
                network, history.observations, particles, reset=history.reset, **options
            )
            tracker.run(history.times, history.values)
            goal["initial"] = tracker
        policy = kinetics.optimize(
            network, controls, reward, until, epochs=epochs, runs=runs, steps=steps, **goal, **options
        )
    progress = {
        "epoch": range(epochs + 1),
        "reward": policy.rewards,
        "standard_error": policy.standard_errors,
    }
    files: dict[str, Any] = {"rates.csv": policy.table(), "epochs.csv": pd.DataFrame(progress)}
    files["moments.csv"] = policy.after.table()
    if figure:
        files["figure.png"] = common.figures().policy_figure(policy)
    error = policy.standard_errors[policy.epoch]
    summary = {"seed": seed, "update": update, "epoch": policy.epoch, "initial_reward": policy.rewards[0]}
    summary |= {"reward": policy.reward, "reward_standard_error": error}
    lines = [f"Reward {policy.reward:.6g} ± {error:.2g}, from {policy.rewards[0]:.6g}"]
    lines += [
        f"{name} = {value:.4g}" for name, value in policy.parameters.items() if isinstance(value, float)
    ]
    common.write(out, inputs, network, summary, files, "\n".join(lines))
