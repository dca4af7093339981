"""The short texts with which `kineplan kinetics` sets values, observations, controls and priors."""

import math
import re
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any

from kineplan.errors import InputError, errors_at
from kineplan.kinetics import Binomial, Control, Gaussian, Model, NegativeBinomial, Observation, Poisson
from kineplan.kinetics.models import text_format
from kineplan.kinetics.models.checks import require

# Each kind of observation, with the fewest and the most parameters that it takes.
_NOISES: dict[str, tuple[Any, int, int]] = {
    "binomial": (Binomial, 1, 1),
    "poisson": (Poisson, 0, 2),
    "negbin": (NegativeBinomial, 2, 3),
    "gaussian": (Gaussian, 1, 1),
}
_PRIORS = {
    "uniform": "LOW:HIGH",
    "loguniform": "LOW:HIGH",
    "normal": "MEAN:SD",
    "lognormal": "MEDIAN:SD_OF_LOG",
    "gamma": "SHAPE:RATE",
    "beta": "A:B",
}


def _reading(option: str, spec: str) -> AbstractContextManager[None]:
    return errors_at(f"{option} {spec[:80]!r}")


def with_settings(model: Model, settings: Iterable[str], may_be_new: Iterable[str] = ()) -> Model:
    """`model` with each `NAME=VALUE` applied to an initial count, a parameter, or one that `may_be_new`."""
    initial = {}
    parameters = {}
    for spec in settings:
        with _reading("--set", spec):
            name, equals, value = (part.strip() for part in spec.partition("="))
            if not equals:
                raise InputError("Write NAME=VALUE.")
            require(
                name,
                [*model.parameters, *model.species, *may_be_new],
                "a parameter or a species of the model",
            )
            if name in model.species:
                initial[name] = text_format.start(value)
            else:
                parameters[name] = text_format.parameter(value)
    return model.with_parameters(**parameters).replace(initial=initial)


def observation(spec: str) -> Observation:
    """From `prey:gaussian:10`, or `cases=I+E:negbin:rho:k` for a column that is not named after a species."""
    with _reading("--observe", spec):
        subject, *rest = (part.strip() for part in spec.rstrip(": ").split(":"))
        kind, fewest, most = _NOISES.get(rest[0].lower() if rest else "", (None, 0, 0))
        if kind is None or not fewest <= len(rest) - 1 <= most:
            raise InputError(
                "Write SPECIES:gaussian:SD, SPECIES:binomial:SHARE, SPECIES:poisson:SCALE or "
                "SPECIES:negbin:SCALE:SIZE."
            )
        label, *source = (part.strip() for part in re.split(r"(?<![<>=!])=(?!=)", subject, maxsplit=1))
        settings = [text if text_format.is_formula(text) else text_format.number(text) for text in rest[1:]]
        return kind({label: source[0] if source else label}, *settings)


def control(spec: str, option: str, every: float | None = None, period: float | None = None) -> Control:
    """From `k`, or `k=0.1:10` with bounds."""
    with _reading(option, spec):
        name, equals, bounds = spec.partition("=")
        low, colon, high = (part.strip() for part in bounds.partition(":"))
        if equals and not colon:
            raise InputError("Write NAME, or NAME=LOW:HIGH.")
        return Control(name.strip(), _bound(low or "0"), _bound(high or "inf"), every=every, period=period)


def _bound(text: str) -> float:
    return float(text) if text.lower() in ("inf", "-inf") else text_format.number(text)


def with_starts(model: Model, unknowns: Iterable[Control], may_be_new: Iterable[str]) -> Model:
    """`model`, in which each unknown that only the observations name starts within its bounds."""
    starts = {}
    for unknown in unknowns:
        if unknown.name in may_be_new and unknown.name not in (*model.parameters, *model.species):
            low, high = (float(bound) for bound in (unknown.low, unknown.high))  # type: ignore[arg-type]
            if math.isinf(high - low):
                raise InputError(f"Give {unknown.name} a start (--set {unknown.name}=VALUE) or two bounds.")
            starts[unknown.name] = math.sqrt(low * high) if low > 0 else (low + high) / 2
    return model.with_parameters(**starts)


def priors(specs: Iterable[str]) -> dict[str, Any]:
    """From texts such as `beta=lognormal:30:0.5`, a distribution for each name."""
    found = {}
    for spec in specs:
        with _reading("--prior", spec):
            name, _, law = (part.strip() for part in spec.partition("="))
            kind, *numbers = (part.strip() for part in law.split(":"))
            if kind.lower() not in _PRIORS or len(numbers) != 2:
                forms = ", ".join(f"{kind}:{arguments}" for kind, arguments in _PRIORS.items())
                raise InputError(f"Write NAME= and one of {forms}.")
            if name in found:
                raise InputError(f"{name} has a prior already.")
            found[name] = _distribution(kind.lower(), *map(text_format.number, numbers))
    return found


def _distribution(kind: str, first: float, second: float) -> Any:
    from scipy import stats

    if kind.endswith("uniform") and not first < second:
        raise InputError("LOW must be below HIGH.")
    if kind == "uniform":
        return stats.uniform(first, second - first)
    if not (second > 0 and (first > 0 or kind == "normal")):
        raise InputError(
            f"In {kind}:{_PRIORS[kind]}, {'SD' if kind == 'normal' else 'both'} must be above 0."
        )
    match kind:
        case "normal":
            return stats.norm(first, second)
        case "lognormal":
            return stats.lognorm(second, scale=first)
        case "gamma":
            return stats.gamma(first, scale=1 / second)
    return (stats.beta if kind == "beta" else stats.loguniform)(first, second)
