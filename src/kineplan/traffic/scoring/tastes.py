"""How persons differ from their subpopulation: by income, and in their liking for modes.

These are MATSim's `tasteVariations`. Both come from the persons' attributes.
"""

import json
from math import isfinite, nan

import numpy as np

from kineplan.errors import InputError
from kineplan.traffic.base.arrays import Floats
from kineplan.traffic.base.frozen import once_each
from kineplan.traffic.model.population import Population
from kineplan.traffic.model.scenario import Scenario

INCOME = "income"
MODE_TASTES = "modeTasteVariations"
TASTE_RATES = {
    "marginalUtilityOfTraveling_s": ("per_hour", 3600),
    "marginalUtilityOfDistance_m": ("per_metre", 1),
    "monetaryDistanceCostRate": ("money_per_metre", 1),
    "constant": ("constant", 1),
    "dailyUtilityConstant": ("daily_constant", 1),
    "dailyMoneyConstant": ("daily_money", 1),
}
"""MATSim's name of each variation, with the field of `ModeScoring` that it adds to, and a factor."""


def utilities_of_money(scenario: Scenario) -> Floats:
    """Each person's. One with no income has that of her subpopulation."""
    people = scenario.population
    money = np.array([scoring.utility_of_money for scoring in scenario.scoring], float)[people.group]
    for group, scoring in enumerate(scenario.scoring):
        members = people.group == group
        if scoring.income_exponent > 0 and members.any():
            income = _incomes(people)
            if not (members & (income >= 0)).any():
                raise InputError(
                    f"The scoring has an incomeExponent, but no person like {people.ids[members.argmax()]!r} "
                    f"has the attribute {INCOME}. Add it, or remove the exponent."
                )
            earners = members & (income > 0)
            money[earners] *= (
                income[members & (income >= 0)].mean() / income[earners]
            ) ** scoring.income_exponent
    return money


@once_each
def _incomes(people: Population) -> Floats:
    incomes = np.full(len(people), nan)
    for person, attributes in enumerate(people.person_details.attributes):
        if text := attributes.get(INCOME):
            try:
                incomes[person] = float(text)
            except ValueError:
                raise InputError(
                    f"Person {people.ids[person]!r} has the income {text!r}. Give a number."
                ) from None
    return incomes


@once_each
def mode_tastes(people: Population) -> dict[tuple[str, str], Floats]:
    """By mode and field of `ModeScoring`, what each person adds to it."""
    added: dict[tuple[str, str], Floats] = {}
    for person, attributes in enumerate(people.person_details.attributes):
        try:
            for mode, variations in json.loads(attributes.get(MODE_TASTES) or "{}").items():
                for name, value in variations.items():
                    field, factor = TASTE_RATES[name]
                    if not isfinite(value):
                        raise ValueError
                    if (mode, field) not in added:
                        added[mode, field] = np.zeros(len(people))
                    added[mode, field][person] = factor * value
        except (ValueError, KeyError, AttributeError, TypeError, RecursionError):
            example = '{"car": {"constant": 0.5}}'
            raise InputError(
                f"Person {people.ids[person]!r} has unreadable {MODE_TASTES}. Write {example}, with names "
                f"from: {', '.join(TASTE_RATES)}."
            ) from None
    return added
