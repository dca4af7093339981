"""What a case is worth against the reference: in money, by mode, and by group of persons.

A person's *benefit* is the change in her score over her utility of money. It includes what she pays.
*Revenue* is the change in her tolls and fares. Both are for a day, and for the persons whom both cases have.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import combinations, islice
from typing import TYPE_CHECKING, Any

import numpy as np

from kineplan.errors import InputError
from kineplan.tables import loose
from kineplan.traffic import frames
from kineplan.traffic.base.arrays import Floats, Objects, Offsets, offsets, ranges
from kineplan.traffic.model.population import Population
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.scoring.rules import scoring_rules, usual_values_of_time
from kineplan.traffic.whatif.link_changes import listed
from kineplan.traffic.whatif.outcomes import Estimate, Outcome, estimate

if TYPE_CHECKING:
    import pandas as pd

MOST_VALUES = 12
"""Numbers of more values than this are divided into classes of equal size."""
CLASSES = 5
UNSET = "(none)"


class Appraisal:
    """One case against the reference, seed by seed. `persons` are their positions in the two."""

    def __init__(
        self,
        scenarios: tuple[Scenario, Scenario],
        outcomes: tuple[Sequence[Outcome], Sequence[Outcome]],
        persons: tuple[Offsets, Offsets],
    ) -> None:
        self._reference, self._case = scenarios
        self._pairs = list(zip(*outcomes, strict=True))
        self._old, self._new = persons
        money = scoring_rules(self._reference).money[self._old]
        self._per_util = np.divide(1, money, out=np.full(len(money), np.nan), where=money > 0)
        self._gains = np.array([new.score[self._new] - old.score[self._old] for old, new in self._pairs])

    @cached_property
    def totals(self) -> dict[str, Estimate]:
        """In money. The benefit is NaN where money is worth nothing to someone."""
        benefit = self._gains @ self._per_util
        revenue = np.array(
            [new.payments[self._new].sum() - old.payments[self._old].sum() for old, new in self._pairs]
        )
        return {
            "user_benefit": estimate(benefit),
            "revenue": estimate(revenue),
            "net_benefit": estimate(benefit + revenue),
        }

    @property
    def persons(self) -> int:
        return len(self._old)

    @cached_property
    def mode_shift(self) -> "pd.DataFrame":
        """For each pair of main modes, the trips that go from one to the other, less those that go back."""
        import pandas as pd

        modes = sorted({mode for pair in self._pairs for each in pair for mode in each.mode_shares})
        trips = _same_trips(self._reference.population, self._case.population, self._old, self._new)
        moves = np.zeros((len(self._pairs), len(modes), len(modes)))
        for seed, pair in enumerate(self._pairs):
            old, new = (
                np.searchsorted(modes, each.modes)[each.trip_mode[own]]
                for each, own in zip(pair, trips, strict=True)
            )
            np.add.at(moves[seed], (old, new), 1)
        mean, margin = estimate(moves - moves.transpose(0, 2, 1))
        pairs = [
            (a, b) if mean[a, b] > 0 else (b, a)
            for a, b in combinations(range(len(modes)), 2)
            if moves[:, [a, b], [b, a]].any()
        ]
        rows = [(modes[a], modes[b], mean[a, b], margin[a, b]) for a, b in pairs]
        table = pd.DataFrame(rows, columns=["from", "to", "trips", "trips_margin"])
        return table.sort_values("trips", ascending=False, ignore_index=True)

    def groups(self, by: str | None = None) -> "pd.DataFrame":
        """Winners and losers, with a row for each value of a person's attribute, or one row for all.

        A person wins or loses if her mean change over the seeds is worth more than a minute of driving, and
        lies beyond her own margin. So few do by chance. The margins of these shares come from leaving out
        each seed.
        """
        import pandas as pd

        people = self._reference.population
        labels = classes_of(people, by)[self._old] if by else pd.Categorical(["all"] * self.persons)
        labels = labels.remove_unused_categories()
        sizes = np.bincount(labels.codes, minlength=len(labels.categories))

        def means(values: np.ndarray) -> Floats:
            return np.bincount(labels.codes, values, len(sizes)) / sizes

        columns: dict[str, Any] = {"value": labels.categories, "persons": sizes}
        columns["benefit"], columns["benefit_margin"] = estimate(
            [means(row * self._per_util) for row in self._gains]
        )
        for name, sign in (("winners", 1), ("losers", -1)):
            with_all, *with_fewer = (means(verdict == sign) for verdict in self._verdicts)
            columns[name] = with_all
            columns[f"{name}_margin"] = (
                (len(with_fewer) - 1) * estimate(with_fewer).margin if with_fewer else np.nan
            )
        return pd.DataFrame(columns)

    @cached_property
    def _verdicts(self) -> list[np.ndarray]:
        """By person, 1 for a winner and -1 for a loser: with all seeds and then, from 3 up, without each."""
        least = 60 * usual_values_of_time(self._reference)[self._reference.population.group[self._old]]
        mean, margin = estimate(self._gains)
        seeds = len(self._gains)
        means = [mean, *((seeds * mean - left_out) / (seeds - 1) for left_out in self._gains if seeds > 2)]
        return [(np.sign(each) * (np.abs(each) > np.fmax(least, margin))).astype(np.int8) for each in means]


def classes_of(people: Population, attribute: str) -> "pd.Categorical[Any]":
    """By person, the value of an attribute, or its class."""
    attributes = frames.person_attributes(people)
    found = [name for name in attributes if name == attribute] or [
        name for name in attributes if loose(name) == loose(attribute)
    ]
    if not found:
        known = f"They have {listed(attributes, 20)}." if attributes else "They have none."
        raise InputError(f"The persons of the first case have no attribute {attribute!r}. {known}")
    return _classes(attributes[found[0]])


def _classes(values: Objects) -> "pd.Categorical[Any]":
    import pandas as pd

    texts = pd.Series(values)
    numbers = pd.to_numeric(texts, errors="coerce")
    if not np.isfinite(numbers[texts.notna()]).all():
        return pd.Categorical(texts.fillna(UNSET).to_numpy(object))
    classes = pd.qcut(numbers, CLASSES, duplicates="drop") if numbers.nunique() > MOST_VALUES else numbers
    spans = numbers.groupby(classes, observed=True).agg(["min", "max"])
    names = [f"{low:.10g}" if low == high else f"{low:.10g} to {high:.10g}" for low, high in spans.to_numpy()]
    codes = np.where(numbers.isna(), len(names), np.searchsorted(spans["max"], numbers))
    return pd.Categorical.from_codes(codes, pd.Index([*names, UNSET]))


def usual_attributes(people: Population, most: int = 6) -> list[str]:
    """The first few attributes that divide the persons into a handful of groups. Ids do not."""
    attributes = frames.person_attributes(people)
    names = (name for name in attributes if not re.search(r"(^id|_id|Id|ID)$", name))
    return list(
        islice((name for name in names if 2 <= len(_classes(attributes[name]).unique()) <= MOST_VALUES), most)
    )


def _same_trips(old: Population, new: Population, in_old: Offsets, in_new: Offsets) -> list[Offsets]:
    """The positions in each population's `trips` of those whose person makes as many in both."""
    counts = [np.maximum(0, np.diff(people.first) - 1) for people in (old, new)]
    alike = counts[0][in_old] == counts[1][in_new]
    return [
        ranges(offsets(own)[persons[alike]], own[persons[alike]])
        for own, persons in zip(counts, (in_old, in_new), strict=True)
    ]
