"""The short texts with which the command line sets values, observations and controls."""

import re
from collections.abc import Iterable
from contextlib import AbstractContextManager

from kineplan.errors import InputError, errors_at
from kineplan.kinetics.inference.free_parameters import Control
from kineplan.kinetics.inference.observations import Binomial, Gaussian, Observation, Poisson
from kineplan.kinetics.models import text_format
from kineplan.kinetics.models.model import Model, require

_NOISES = {"binomial": Binomial, "poisson": Poisson, "gaussian": Gaussian}


def _reading(option: str, spec: str) -> AbstractContextManager[None]:
    return errors_at(f"{option} {spec[:80]!r}")


def with_settings(model: Model, settings: Iterable[str]) -> Model:
    """`model` with each `NAME=VALUE` applied to a parameter or an initial count."""
    initial, parameters = {}, {}
    for spec in settings:
        with _reading("--set", spec):
            name, equals, value = (part.strip() for part in spec.partition("="))
            if not equals:
                raise InputError("Write NAME=VALUE.")
            require(name, [*model.parameters, *model.species], "a parameter or a species of the model")
            if name in model.parameters:
                parameters[name] = text_format.parameter(value)
            else:
                initial[name] = text_format.start(value)
    return model.replace(initial=initial, parameters=parameters)


def observation(spec: str) -> Observation:
    """From `prey:gaussian:10`, or `cases=I+E:binomial:0.2` for a column that is not named after a species."""
    with _reading("--observe", spec):
        subject, kind, number = [*(part.strip() for part in spec.split(":", 2)), "", ""][:3]
        if kind.lower() not in _NOISES or not (number or kind.lower() == "poisson"):
            raise InputError("Write SPECIES:gaussian:SD, SPECIES:binomial:SHARE or SPECIES:poisson:SCALE.")
        label, *source = (part.strip() for part in re.split(r"(?<![<>=!])=(?!=)", subject, maxsplit=1))
        return _NOISES[kind.lower()](
            {label: source[0] if source else label}, text_format.number(number or "1")
        )


def control(spec: str, option: str, every: float | None = None, period: float | None = None) -> Control:
    """From `k`, or `k=0.1:10` with bounds."""
    with _reading(option, spec):
        name, equals, bounds = spec.partition("=")
        low, colon, high = (part.strip() for part in bounds.partition(":"))
        if equals and not colon:
            raise InputError("Write NAME, or NAME=LOW:HIGH.")
        limits = (
            text_format.number(low or "0"),
            text_format.number(high) if high.lower() not in ("", "inf") else float("inf"),
        )
        return Control(name.strip(), *limits, every=every, period=period)
