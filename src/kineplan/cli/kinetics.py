"""`kineplan kinetics`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kineplan.cli.options import OUT, Out, Scheduler, Seed, Threads, option
from kineplan.errors import InputError

if TYPE_CHECKING:
    from kineplan.kinetics import History, Model

app = typer.Typer(no_args_is_help=True, help="Simulate, filter and optimise a stochastic reaction network.")


_OBSERVE = "prey:gaussian:SD, I:binomial:SHARE, or COLUMN=EXPRESSION:poisson:SCALE. Repeatable."
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model, as text or SBML.")]
Settings = Annotated[
    list[str] | None, option("NAME=VALUE", "Set a parameter or a count. Repeatable.", "--set")
]
Scale = Annotated[float | None, option("N", "Molecules in an SBML model's unit of substance.")]
Start = Annotated[float, option("T", "The time of the initial counts.")]
Method = Annotated[str, option("exact|leap", "Every event, or tau-leaping for large counts.")]
MaxCount = Annotated[float | None, option("N", "The count at which a long exact run is an explosion.")]
Reset = Annotated[list[str] | None, option("SPECIES", "Set it to 0 after each observation. Repeatable.")]
Particles = Annotated[int, typer.Option(min=1, help="Particles in the filter.")]
Figures = Annotated[bool, typer.Option("--figure/--no-figure", help="Draw figure.png.")]


@app.command()
def simulate(
    model: ModelFile,
    until: Annotated[float, option("T", "The time to simulate to.")],
    steps: Annotated[int, typer.Option(min=1, help="Record at this many times after the start.")] = 100,
    runs: Annotated[int, typer.Option(min=1, help="Runs in the ensemble.")] = 100,
    paths: Annotated[bool, typer.Option("--paths", help="Also write each run, as paths.csv.gz.")] = False,
    events: Annotated[
        bool, typer.Option("--events", help="Write every event instead, as events.csv.gz.")
    ] = False,
    record: Annotated[
        list[str] | None, option("NAME", "Keep only this species or expression. Repeatable.")
    ] = None,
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
    """Simulate an ensemble. Writes moments.csv, summary.json and figure.png."""
    import pandas as pd

    from kineplan import kinetics
    from kineplan.parallel import cluster_or_local

    if events and (paths or record):
        raise InputError("--events writes whole runs, so it goes with neither --paths nor --record.")
    network = _load(model, scale, settings, out, ["moments.csv", "paths.csv.gz", "events.csv.gz"])
    options: dict[str, Any] = {"runs": runs, "seed": seed, "start": start, "method": method}
    summary, files = {**options, "until": until}, dict[str, Any]()
    with cluster_or_local(scheduler) as executor:
        options |= {"max_count": max_count, "threads": threads, "executor": executor}
        if events:
            tables = (path.table() for path in kinetics.trajectories(network, until, **options))
            files["events.csv.gz"] = pd.concat(dict(enumerate(tables)), names=["run"]).reset_index(
                allow_duplicates=True
            )
        elif paths:
            ensemble = kinetics.simulate(network, until, steps=steps, record=record, **options)
            files["paths.csv.gz"], result = (
                ensemble.table().reset_index(allow_duplicates=True),
                ensemble.moments,
            )
        else:
            result = kinetics.moments(network, until, steps=steps, record=record, **options)
    if not events:
        files["moments.csv"] = result.table()
        files |= {"figure.png": _draw().moments_figure(result)} if figure else {}
    _write(out, [model], summary, files, f"{runs:,} runs of {model.name} up to time {until:g}")


@app.command("filter")
def filter_(
    model: ModelFile,
    data: Annotated[Path, option("FILE", "A CSV file with the column time, and one for each --observe.")],
    observe: Annotated[list[str], option("SPEC", _OBSERVE)],
    particles: Particles = 1000,
    reset: Reset = None,
    fit: Annotated[
        list[str] | None, option("NAME[=LOW:HIGH]", "First fit this rate by EM. Repeatable.")
    ] = None,
    epochs: Annotated[int, typer.Option(min=1, help="Epochs of EM.")] = 40,
    forecast: Annotated[float | None, option("T", "Write forecast.csv, up to this time.")] = None,
    paths: Annotated[int, typer.Option(min=0, help="Trace back this many paths, into paths.csv.gz.")] = 0,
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
    """Estimate the hidden counts from data (Algorithm 1). Writes filtered.csv, a summary and a figure."""
    from kineplan import kinetics
    from kineplan.cli import kinetics_options
    from kineplan.kinetics.control import policy_search
    from kineplan.kinetics.simulation import ensembles
    from kineplan.parallel import cluster_or_local

    outputs = ["filtered.csv", "forecast.csv", "paths.csv.gz", "rates.csv", "fit.png"]
    network, history = _load(model, scale, settings, out, outputs, data), _history(data, observe, reset)
    last = float(history.times[-1])
    if forecast is not None and not forecast > last:
        raise InputError(f"--forecast must be later than the last observation, at {last:g}.")
    summary, files = dict[str, Any](seed=seed, particles=particles), dict[str, Any]()
    with cluster_or_local(scheduler) as executor:
        options = dict[str, Any](
            summary, start=start, max_count=max_count, threads=threads, executor=executor
        )
        if fit:
            rates = [kinetics_options.control(spec, "--fit") for spec in fit]
            fitted = kinetics.fit(network, rates, history, epochs=epochs, **options)
            network = fitted.model
            files["rates.csv"] = policy_search.parameter_table(fitted.parameters, network)
            files |= {"fit.png": _draw().fit_figure(fitted)} if figure else {}
        tracker = kinetics.ParticleFilter(
            network, history.observations, reset=history.reset, keep_paths=paths > 0, method=method, **options
        )
        result = tracker.run(history.times, history.values)
        ahead = (
            None if forecast is None else tracker.forecast(ensembles.time_grid(last, forecast, 50, None)[1:])
        )
    files["filtered.csv"] = result.table()
    files |= {"forecast.csv": ahead.moments.table()} if ahead else {}
    files |= (
        {"paths.csv.gz": tracker.paths(paths).table().reset_index(allow_duplicates=True)} if paths else {}
    )
    if figure:
        noisy = map(kinetics_options.observation, observe)
        seen = {one.sources[0]: one.implied(y) for one, y in zip(noisy, history.values.T, strict=True)}
        files["figure.png"] = _draw().filter_figure(result, seen, ahead)
    summary |= {"log_likelihood": result.log_likelihood, "least_effective_size": result.effective_size.min()}
    message = f"Log-likelihood {result.log_likelihood:.2f} over {len(result.times)} observations"
    _write(out, [model, data], summary, files, message)


@app.command()
def optimize(
    model: ModelFile,
    control: Annotated[list[str], option("NAME[=LOW:HIGH]", "A rate constant to search over. Repeatable.")],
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
    steps: Annotated[int, typer.Option(min=1, help="Steps of the grid on which rewards are summed.")] = 200,
    data: Annotated[Path | None, option("FILE", "Filter these data, and plan from their last time.")] = None,
    observe: Annotated[list[str] | None, option("SPEC", _OBSERVE)] = None,
    conditioned: Annotated[bool, typer.Option("--conditioned", help="Condition on --data instead.")] = False,
    particles: Particles = 1000,
    reset: Reset = None,
    settings: Settings = None,
    scale: Scale = None,
    start: Start = 0,
    max_count: MaxCount = None,
    figure: Figures = True,
    out: Out = OUT,
    seed: Seed = 0,
    threads: Threads = None,
    scheduler: Scheduler = None,
) -> None:
    """Find the rates with the best expected reward (Algorithm 2). Writes rates.csv, epochs.csv and more."""
    import pandas as pd

    from kineplan import kinetics
    from kineplan.cli import kinetics_options
    from kineplan.parallel import cluster_or_local

    if bool(data) != bool(observe) or (conditioned and not data):
        raise InputError("--data and --observe go together, and --conditioned needs both.")
    inputs = [model, data] if data else [model]
    network = _load(model, scale, settings, out, ["rates.csv", "epochs.csv", "moments.csv"], *inputs[1:])
    controls = [kinetics_options.control(spec, "--control", every, period) for spec in control]
    goal = dict[str, Any](
        cost=cost, final_reward=final_reward, discount=discount, update=update, epochs=epochs
    )
    with cluster_or_local(scheduler) as executor:
        options = dict[str, Any](
            seed=seed, start=start, max_count=max_count, threads=threads, executor=executor
        )
        history = _history(data, observe, reset) if data and observe else None
        if history and not conditioned:
            tracker = kinetics.ParticleFilter(
                network, history.observations, particles, reset=history.reset, **options
            )
            tracker.run(history.times, history.values)
            options["initial"], history = tracker, None
        policy = kinetics.optimize(
            network, controls, reward, until, history=history, runs=runs, steps=steps, **goal, **options
        )
    progress = {
        "epoch": range(epochs + 1),
        "reward": policy.rewards,
        "standard_error": policy.standard_errors,
    }
    files: dict[str, Any] = {"rates.csv": policy.table(), "epochs.csv": pd.DataFrame(progress)}
    files["moments.csv"] = policy.after.table()
    files |= {"figure.png": _draw().policy_figure(policy)} if figure else {}
    error = policy.standard_errors[policy.epoch]
    summary = {"seed": seed, "update": update, "epoch": policy.epoch, "initial_reward": policy.rewards[0]}
    summary |= {"reward": policy.reward, "reward_standard_error": error}
    _write(
        out, inputs, summary, files, f"Reward {policy.reward:.6g} ± {error:.2g}, from {policy.rewards[0]:.6g}"
    )


def _load(
    path: Path, scale: float | None, settings: list[str] | None, out: Path, outputs: list[str], *others: Path
) -> "Model":
    from kineplan.cli import kinetics_options
    from kineplan.kinetics import read_model
    from kineplan.outputs import refuse_overwrite

    refuse_overwrite(out, [*outputs, "summary.json", "figure.png"], [path, *others])
    return kinetics_options.with_settings(read_model(path, scale=scale), settings or ())


def _history(data: Path, observe: list[str], reset: list[str] | None) -> "History":
    from kineplan.cli import kinetics_options
    from kineplan.kinetics import History, read_observations

    observations = [kinetics_options.observation(spec) for spec in observe]
    table = read_observations(data, [one.labels[0] for one in observations])
    return History(observations, *table, reset=tuple(reset or ()))


def _draw() -> Any:
    from kineplan.report import kinetics

    return kinetics


def _write(
    out: Path, inputs: Sequence[Path], summary: Mapping[str, Any], files: Mapping[str, Any], message: str
) -> None:
    from kineplan.outputs import output_folder, write_summary, write_table

    with output_folder(out, inputs=inputs) as scratch:
        write_summary(summary, scratch / "summary.json")
        for name, content in files.items():
            if name.endswith(".png"):
                content.savefig(scratch / name, dpi=120)
            else:
                write_table(content, scratch / name)
    print(f"{message}\nResults are in {out}")
