"""`kineplan kinetics filter`, `fit` and `posterior`."""

from typing import Annotated, Any

import typer

from kineplan.cli.kinetics import common
from kineplan.cli.kinetics.common import (
    Data,
    DataUntil,
    Figures,
    ForecastUntil,
    Interval,
    MaxCount,
    Method,
    ModelFile,
    Observe,
    Particles,
    Reset,
    Scale,
    Settings,
    Start,
    TimeColumn,
)
from kineplan.cli.options import OUT, Out, Scheduler, Seed, Threads, option

UNKNOWN_HELP = "A parameter, or a species for its initial count. Repeatable."
PRIOR_HELP = (
    "An unknown and its prior, such as beta=lognormal:MEDIAN:SD_OF_LOG or S=uniform:LOW:HIGH. Repeatable."
)
Epochs = Annotated[int, typer.Option(min=1, help="Passes through the data in each search.")]


def filter_(
    model: ModelFile,
    data: Data,
    observe: Observe,
    particles: Particles = 1000,
    reset: Reset = None,
    fit: Annotated[list[str] | None, option("NAME[=LOW:HIGH]", f"First fit this. {UNKNOWN_HELP}")] = None,
    epochs: Epochs = 70,
    forecast: ForecastUntil = None,
    interval: Interval = None,
    paths: Annotated[int, typer.Option(min=0, help="Trace back this many paths, into paths.csv.gz.")] = 0,
    time: TimeColumn = None,
    data_until: DataUntil = None,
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
    from kineplan.cli.kinetics import specs
    from kineplan.kinetics.control.policy_search import parameter_table
    from kineplan.parallel import cluster_or_local

    outputs = ["filtered.csv", "forecast.csv", "reports.csv", "paths.csv.gz", "rates.csv", "fit.png"]
    common.check_outputs(out, outputs, [model, data])
    history = common.load_history(data, observe, reset, time, data_until)
    network = common.load_model(model, scale, settings, history)
    common.check_forecast(forecast, history)
    summary: dict[str, Any] = {"seed": seed, "particles": particles}
    files: dict[str, Any] = {}
    hidden = None
    with cluster_or_local(scheduler) as executor:
        options = dict[str, Any](
            summary, start=start, method=method, max_count=max_count, threads=threads, executor=executor
        )
        if fit:
            unknowns = [specs.control(spec, "--fit") for spec in fit]
            network = specs.with_starts(network, unknowns, common.observation_names(history))
            fitted = kinetics.fit(network, unknowns, history, epochs=epochs, **options)
            network = fitted.model
            files["rates.csv"] = parameter_table(fitted.parameters, network)
            summary["starts_agree"] = fitted.agree
            if figure:
                files["fit.png"] = common.figures().fit_figure(fitted)
        tracker = kinetics.ParticleFilter(
            network, history.observations, reset=history.reset, keep_paths=paths > 0, **options
        )
        result = tracker.run(history.times, history.values)
        if forecast is not None:
            hidden = _add_forecast(tracker, forecast, interval, files)
    files["filtered.csv"] = result.table()
    if paths:
        files["paths.csv.gz"] = tracker.paths(paths).table().reset_index(allow_duplicates=True)
    if figure:
        seen = tracker.likelihood.implied(history.values, tracker.cloud.states, tracker.time)
        files["figure.png"] = common.figures().filter_figure(result, seen, hidden)
    summary |= {"log_likelihood": result.log_likelihood, "least_effective_size": result.effective_size.min()}
    message = f"Log-likelihood {result.log_likelihood:.2f} over {len(result.times)} observations"
    common.write(out, [model, data], network, summary, files, message)


def _add_forecast(tracker: Any, until: float, interval: float | None, files: dict[str, Any]) -> Any:
    """Add the tables of the reports and of the hidden counts, and return the latter's runs."""
    from kineplan.kinetics.inference.data import report_times

    present = tracker.present(interval)
    times = []
    if present.interval is not None:
        times = report_times(present.time, present.interval, until).tolist()
    if times:
        files["reports.csv"] = tracker.forecast_reports(until, interval=interval).table()
    if not times or (
        times[-1] < until and not present.reset
    ):  # Part of an interval has only part of its cases.
        times.append(until)
    hidden = tracker.forecast(times, interval=interval)
    files["forecast.csv"] = hidden.moments.table()
    return hidden


def fit(
    model: ModelFile,
    data: Data,
    observe: Observe,
    fit: Annotated[list[str], option("NAME[=LOW:HIGH]", UNKNOWN_HELP)],
    reset: Reset = None,
    profile: Annotated[
        list[str] | None, option("NAME", "Find its profile likelihood and interval. Repeatable.")
    ] = None,
    level: Annotated[float, typer.Option(min=0.01, max=0.999, help="The level of those intervals.")] = 0.9,
    starts: Annotated[int, typer.Option(min=1, help="Searches, from scattered values.")] = 4,
    particles: Particles = 384,
    epochs: Epochs = 70,
    time: TimeColumn = None,
    data_until: DataUntil = None,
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
    """Fit parameters and initial counts by maximum likelihood. Writes estimates.csv, starts.csv and more."""
    import pandas as pd

    from kineplan import kinetics
    from kineplan.cli.kinetics import specs
    from kineplan.kinetics.models.checks import require
    from kineplan.parallel import cluster_or_local

    common.check_outputs(out, ["estimates.csv", "starts.csv", "profiles.csv", "fit.png"], [model, data])
    history = common.load_history(data, observe, reset, time, data_until)
    unknowns = [specs.control(spec, "--fit") for spec in fit]
    for name in profile or ():
        require(name.partition("[")[0], [unknown.name for unknown in unknowns], "fitted")
    network = common.load_model(model, scale, settings, history)
    network = specs.with_starts(network, unknowns, common.observation_names(history))
    summary: dict[str, Any] = {"seed": seed, "particles": particles, "epochs": epochs, "starts": starts}
    files: dict[str, Any] = {}
    with cluster_or_local(scheduler) as executor:
        options = dict[str, Any](
            summary, start=start, method=method, max_count=max_count, threads=threads, executor=executor
        )
        result = kinetics.fit(network, unknowns, history, **options)
        profiles = [result.profile(name, level) for name in dict.fromkeys(profile or ())]
        if figure:
            files["figure.png"] = common.figures().forecast_figure(result.forecast())
            files["fit.png"] = common.figures().fit_figure(result, profiles)
    estimates = pd.DataFrame({"parameter": result.labels, "value": result.estimates})
    if profiles:
        estimates["low"] = estimates["parameter"].map({one.name: one.low for one in profiles})
        estimates["high"] = estimates["parameter"].map({one.name: one.high for one in profiles})
        files["profiles.csv"] = pd.concat([one.table() for one in profiles])
        summary["level"] = level
    files |= {"estimates.csv": estimates, "starts.csv": result.table()}
    summary |= {"log_likelihood": result.log_likelihood, "starts_agree": result.agree}
    table = estimates.to_string(index=False, na_rep="", float_format="{:.5g}".format)
    message = f"{table}\nLog-likelihood {result.log_likelihood:.2f}; {result.verdict}"
    common.write(out, [model, data], network, summary, files, message)


def posterior(
    model: ModelFile,
    data: Data,
    observe: Observe,
    prior: Annotated[list[str], option("NAME=LAW:A:B", PRIOR_HELP)],
    reset: Reset = None,
    forecast: ForecastUntil = None,
    interval: Interval = None,
    chains: Annotated[int, typer.Option(min=1, help="Chains, from scattered values.")] = 4,
    draws: Annotated[int, typer.Option(min=8, help="Draws that each chain keeps.")] = 1000,
    warmup: Annotated[int, typer.Option(min=1, help="Draws that it discards first.")] = 500,
    particles: Annotated[
        int | None, option("N", "Particles in the filter.  [default: enough]", min=1)
    ] = None,
    time: TimeColumn = None,
    data_until: DataUntil = None,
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
    """Sample the posterior by particle MCMC, and forecast. Writes posterior.csv, draws.csv and more."""
    from kineplan import kinetics
    from kineplan.cli.kinetics import specs
    from kineplan.parallel import cluster_or_local

    outputs = ["posterior.csv", "draws.csv", "forecast.csv", "reports.csv", "chains.png"]
    common.check_outputs(out, outputs, [model, data])
    history = common.load_history(data, observe, reset, time, data_until)
    network = common.load_model(model, scale, settings, history)
    common.check_forecast(forecast, history)
    if forecast is not None:
        common.check_a_report_is_due(forecast, history, start, interval)
    priors = specs.priors(prior)
    summary: dict[str, Any] = {"seed": seed, "chains": chains, "draws": draws, "warmup": warmup}
    with cluster_or_local(scheduler) as executor:
        options = dict[str, Any](
            summary, start=start, method=method, max_count=max_count, threads=threads, executor=executor
        )
        result = kinetics.sample_posterior(network, priors, history, particles=particles, **options)
        ahead = result.forecast(forecast, interval=interval)
    files: dict[str, Any] = {"posterior.csv": result.summary(), "draws.csv": result.table()}
    if forecast is not None:
        files |= {"reports.csv": ahead.table(), "forecast.csv": ahead.hidden.moments.table()}
    if figure:
        files["figure.png"] = common.figures().forecast_figure(ahead)
        files["chains.png"] = common.figures().posterior_figure(result)
    summary |= {"particles": result.particles, "acceptance": result.acceptance, "mixed": result.mixed}
    common.write(out, [model, data], network, summary, files, repr(result))
