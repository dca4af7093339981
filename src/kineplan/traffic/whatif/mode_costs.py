"""Setting what a mode costs."""

from collections.abc import Mapping
from dataclasses import replace
from math import isfinite

from kineplan.errors import InputError
from kineplan.traffic.model.parameters import ModeScoring
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.whatif.link_changes import listed

_NAMES = {
    "per_km": ("money_per_metre", -0.001),
    "per_day": ("daily_money", -1.0),
    "constant": ("constant", 1.0),
    "per_hour": ("per_hour", 1.0),
}
"""Each one's field, and its value there for 1. The first two are money that is paid, and the others utils."""
_MONEY = ("per_km", "per_day")


def with_mode_costs(scenario: Scenario, costs: Mapping[str, Mapping[str, float]]) -> Scenario:
    """The scenario with other rates for some modes, in all subpopulations that score them, and with notes."""
    for mode, values in costs.items():
        rates = [each.modes[mode] for each in scenario.scoring if mode in each.modes]
        if not rates:
            known = listed(dict.fromkeys(name for each in scenario.scoring for name in each.modes), 12)
            raise InputError(f"The scoring has no mode {mode!r}. It has {known}.")
        _check(scenario, mode, values)
        fields = {_NAMES[name][0]: value * _NAMES[name][1] + 0.0 for name, value in values.items()}
        scoring = tuple(
            replace(each, modes={**each.modes, mode: each.modes[mode]._replace(**fields)})
            if mode in each.modes
            else each
            for each in scenario.scoring
        )
        notes = (
            f"For {mode}, {name} was {_spelt(rates, name)} and is now {value:g}."
            for name, value in values.items()
        )
        scenario = replace(scenario, scoring=scoring).with_notes(*notes)
    return scenario


def _check(scenario: Scenario, mode: str, values: Mapping[str, float]) -> None:
    if not values or values.keys() - _NAMES.keys():
        unknown = listed(values.keys() - _NAMES.keys()) or "nothing"
        raise InputError(f"Mode {mode!r}: cannot set {unknown}. Give any of {', '.join(_NAMES)}.")
    for name, value in values.items():
        if not isfinite(value) or (name in _MONEY and value < 0):
            wanted = "the money that is paid, 0 or more" if name in _MONEY else "a number of utils"
            raise InputError(f"Mode {mode!r}: {name} must be {wanted}, not {value:g}.")
        if name in _MONEY and not any(each.utility_of_money for each in scenario.scoring):
            raise InputError(
                f"In {scenario.name} money is worth nothing. Set marginalUtilityOfMoney above 0."
            )


def _spelt(rates: list[ModeScoring], name: str) -> str:
    field, unit = _NAMES[name]
    return " or ".join(dict.fromkeys(f"{getattr(each, field) / unit:zg}" for each in rates))
