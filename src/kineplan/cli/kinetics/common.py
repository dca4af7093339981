"""The options, the inputs and the outputs that the `kinetics` commands share."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kineplan.cli.options import option
from kineplan.errors import InputError

if TYPE_CHECKING:
    from kineplan.kinetics import History, Model

DATA_HELP = "A CSV file with a column of times, and one for each --observe."
OBSERVE_HELP = (
    "prey:gaussian:SD, I:binomial:SHARE, I:poisson:SCALE, or COLUMN=EXPRESSION:negbin:SCALE:SIZE. "
    "A name may stand for a number. Repeatable."
)
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model, as text or SBML.")]
Data = Annotated[Path, option("FILE", DATA_HELP)]
Observe = Annotated[list[str], option("SPEC", OBSERVE_HELP)]
TimeColumn = Annotated[
    str | None, option("COLUMN", "The data's column of times.  [default: time, day, week...]", "--time")
]
DataUntil = Annotated[float | None, option("T", "Leave out the data after this time.")]
Settings = Annotated[
    list[str] | None, option("NAME=VALUE", "Set a parameter or a count. Repeatable.", "--set")
]
Scale = Annotated[float | None, option("N", "Molecules in an SBML model's unit of substance.")]
Start = Annotated[float, option("T", "The time of the initial counts.")]
Method = Annotated[str, option("exact|leap", "Every event, or tau-leaping for large counts.")]
MaxCount = Annotated[float | None, option("N", "The count at which a long exact run is an explosion.")]
Reset = Annotated[list[str] | None, option("SPECIES", "Set it to 0 after each observation. Repeatable.")]
Particles = Annotated[int, typer.Option(min=1, help="Particles in the filter.")]
ForecastUntil = Annotated[float | None, option("T", "Forecast up to this time.")]
Interval = Annotated[float | None, option("T", "The time between future reports.  [default: the data's]")]
Figures = Annotated[bool, typer.Option("--figure/--no-figure", help="Draw the figures.")]


def load_model(
    path: Path, scale: float | None, settings: list[str] | None, history: "History | None" = None
) -> "Model":
    """The model with its `--set` values, which may add the parameters that the observations name."""
    from kineplan.cli.kinetics import specs
    from kineplan.kinetics import read_model

    return specs.with_settings(read_model(path, scale=scale), settings or (), observation_names(history))


def observation_names(history: "History | None") -> set[str]:
    from kineplan.kinetics.inference.observations import named_in

    return named_in(history.observations if history else None)


def load_history(
    data: Path, observe: list[str], reset: list[str] | None, time: str | None, until: float | None
) -> "History":
    from kineplan.cli.kinetics import specs
    from kineplan.kinetics import History, read_observations

    observations = [specs.observation(spec) for spec in observe]
    times, values = read_observations(data, [one.labels[0] for one in observations], time=time)
    kept = len(times) if until is None else int(times.searchsorted(until, "right"))
    if not kept:
        raise InputError(f"{data} has no row up to time {until:g}.")
    return History(observations, times[:kept], values[:kept], reset=tuple(reset or ()))


def check_forecast(until: float | None, history: "History") -> None:
    last = history.times[-1]
    if until is not None and not until > last:
        raise InputError(f"--forecast must be later than the last observation, at {last:g}.")


def check_a_report_is_due(until: float, history: "History", start: float, interval: float | None) -> None:
    from kineplan.kinetics.inference.data import refuse_if_none_due, report_times, reporting_interval

    interval = reporting_interval(start, history.times) if interval is None else interval
    if interval is not None:
        refuse_if_none_due(report_times(history.times[-1], interval, until), interval, until)


def check_outputs(out: Path, outputs: Sequence[str], inputs: Sequence[Path]) -> None:
    """Refuse, before any long work, to write over an input."""
    from kineplan.outputs import refuse_overwrite

    refuse_overwrite(out, [*outputs, "summary.json", "figure.png"], inputs)


def figures() -> Any:
    """The module that draws, which is slow to import."""
    from kineplan.report import kinetics

    return kinetics


def write(
    out: Path,
    inputs: Sequence[Path],
    model: "Model",
    summary: Mapping[str, Any],
    files: Mapping[str, Any],
    message: str,
) -> None:
    """Write the summary, and each table and figure under its name."""
    from kineplan.outputs import output_folder, write_summary, write_table

    with output_folder(out, inputs=inputs) as scratch:
        write_summary(
            {**summary, **({"scale": model.scale} if model.scale else {})}, scratch / "summary.json"
        )
        for name, content in files.items():
            if name.endswith(".png"):
                content.savefig(scratch / name, dpi=120)
            else:
                write_table(content, scratch / name)
    print(f"{message}\nResults are in {out}")
