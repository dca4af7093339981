"""What `diff` returns: each case's figures over the seeds, and their changes from the first case.

Cases share their seeds, so a change is taken seed by seed. Its margin is half the width of Student's 95%
confidence interval, and covers chance alone.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kineplan.outputs import StrPath, write_table
from kineplan.traffic.base.arrays import Offsets
from kineplan.traffic.formats.geojson import write_links
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.records.common_links import CommonLinks, common_links
from kineplan.traffic.results import Result
from kineplan.traffic.simulation.day import Day
from kineplan.traffic.whatif.appraisal import Appraisal, usual_attributes
from kineplan.traffic.whatif.outcomes import BY_LINK, Estimate, Outcome, estimate

if TYPE_CHECKING:
    import pandas as pd

RUNS_FILE = "diff_runs.csv"
LINKS_FILE = "diff_links.csv"
MODES_FILE = "diff_modes.csv"
GROUPS_FILE = "diff_groups.csv"
FILES = (RUNS_FILE, LINKS_FILE, MODES_FILE, GROUPS_FILE)


def trip_margin(outcomes: dict[str, list[Outcome]]) -> float:
    """The largest margin on a case's change in the mean trip."""
    minutes = np.array([[each.figures["mean_trip_min"] for each in own] for own in outcomes.values()])
    return float(estimate((minutes[1:] - minutes[0]).T).margin.max())


@dataclass(frozen=True, eq=False, repr=False)
class Difference(Result):
    """Several cases, each run with the same seeds. The first is the reference."""

    days: dict[str, Day]
    """Each case's day with the first seed."""
    outcomes: dict[str, list[Outcome]]
    options: dict[str, dict[str, Any]]
    """How each case was planned; empty if none was."""
    jitter: float
    margin: float | None = None
    """The minutes that were asked for."""
    by: tuple[str, ...] = ()
    """The attributes that were asked for."""

    @property
    def epochs(self) -> int:
        """Those of the reference."""
        return self.options[self.reference]["epochs"] if self.options else 0

    @property
    def margin_met(self) -> bool | None:
        """None if none was asked for."""
        return None if self.margin is None else trip_margin(self.outcomes) <= self.margin

    @property
    def unsettled(self) -> list[str]:
        """The cases whose searches have not settled with most seeds."""
        return [case for case, own in self.outcomes.items() if np.mean([each.settled for each in own]) < 0.5]

    @property
    def reference(self) -> str:
        return next(iter(self.days))

    @property
    def seeds(self) -> range:
        first = self.days[self.reference].seed
        return range(first, first + len(self.outcomes[self.reference]))

    @cached_property
    def scenario(self) -> Scenario:
        """The reference, with the inputs and notes of all cases."""
        cities = [day.scenario for day in self.days.values()]
        notes = tuple(dict.fromkeys(note for city in cities for note in city.notes))
        return replace(cities[0], notes=notes, inputs=tuple(file for city in cities for file in city.inputs))

    @cached_property
    def common(self) -> CommonLinks:
        return common_links({name: day.scenario.network for name, day in self.days.items()})

    @cached_property
    def _runs(self) -> dict[str, list[dict[str, float]]]:
        """By case and seed, the same figures for all. Those that would say nothing are left out."""
        outcomes = [each for own in self.outcomes.values() for each in own]
        modes = sorted({mode for each in outcomes for mode in each.mode_shares})
        tolled = any(len(day.scenario.tolls.link) for day in self.days.values())
        names = [name for name in outcomes[0].figures if tolled or name != "score_tolls_returned"]
        return {
            case: [
                {name: each.figures[name] for name in names}
                | {f"share_{mode}": each.mode_shares.get(mode, 0.0) for mode in modes if modes[1:]}
                for each in own
            ]
            for case, own in self.outcomes.items()
        }

    def means(self, case: str) -> dict[str, Estimate]:
        """Each figure of a case."""
        runs = self._runs[case]
        return {name: estimate([run[name] for run in runs]) for name in runs[0]}

    def changes(self, case: str) -> dict[str, Estimate]:
        """Each figure of a case, less that of the reference; and the totals of its `appraisal`."""
        pairs = list(zip(self._runs[self.reference], self._runs[case], strict=True))
        changes = {name: estimate([new[name] - old[name] for old, new in pairs]) for name in pairs[0][0]}
        return changes | self.appraisal(case).totals

    def appraisal(self, case: str) -> Appraisal:
        """What a case is worth against the reference."""
        return self._appraisals[case]

    @cached_property
    def _appraisals(self) -> dict[str, Appraisal]:
        reference = self.days[self.reference].scenario
        return {
            case: Appraisal(
                (reference, day.scenario),
                (self.outcomes[self.reference], self.outcomes[case]),
                self.same_persons(case),
            )
            for case, day in self.days.items()
        }

    @cached_property
    def groups(self) -> "pd.DataFrame":
        """Winners and losers in each case but the reference: of all persons, and by each attribute."""
        attributes = self.by or usual_attributes(self.scenario.population)
        tables = {
            (case, attribute): self.appraisal(case).groups(attribute)
            for case in list(self.days)[1:]
            for attribute in ["", *attributes]
        }
        return _stacked(tables, ["case", "attribute"])

    @property
    def mode_shift(self) -> "pd.DataFrame":
        """The net shift between each pair of modes, in each case but the reference."""
        return _stacked({case: self.appraisal(case).mode_shift for case in list(self.days)[1:]}, ["case"])

    def edits(self, case: str) -> list[str]:
        """What `edit` has changed in a case, and not in the reference."""
        shared = self.scenario.edits if case != self.reference else ()
        return [each for each in self.days[case].scenario.edits if each not in shared]

    @property
    def verdict(self) -> str:
        """Whether the margin is met, and what else the figures need said."""
        sentences = []
        seeds = len(self.seeds)
        found = trip_margin(self.outcomes)
        if self.margin_met:
            sentences.append(
                f"With {seeds} seeds the margin on the mean trip is {found:.3f} minutes, as asked."
            )
        elif self.margin:
            sentences.append(
                f"The margin of {self.margin:g} minutes was not met: {seeds} seeds give {found:.3f}."
            )
        if self.margin and found > self.margin:
            sentences.append(
                f"It would take about {np.ceil(seeds * (found / self.margin) ** 2):,.0f} (--max-seeds)."
            )
        if self.unsettled:
            sentences.append(
                f"The search has not settled in {' and '.join(self.unsettled)}: give more --epochs."
            )
        if any(each.figures["unfinished_trips"] for own in self.outcomes.values() for each in own):
            sentences.append(
                "Each unfinished trip counts as lasting to the end of the day, and at least as the longest."
            )
        return " ".join(sentences)

    def same_persons(self, case: str) -> tuple[Offsets, Offsets]:
        """The positions, in the reference and in `case`, of the persons whose ids are in both."""
        import pandas as pd

        old = self.days[self.reference].scenario.population.ids
        new = self.days[case].scenario.population.ids
        position = pd.Index(old).get_indexer(pd.Index(new))
        return position[position >= 0], np.flatnonzero(position >= 0)

    def changed_links(self) -> dict[str, Offsets]:
        """Of the `common` links, those that some case has closed, opened or changed otherwise."""
        states = []
        for name, day in self.days.items():
            net = day.scenario.network
            states.append(
                self.common.spread(name, np.array([net.car, net.capacity, net.freespeed, net.lanes]))
            )
        old = states[0]
        new = np.array(states[1:])
        kinds = {
            "Closed": new[:, 0] < old[0],
            "New": new[:, 0] > old[0],
            "Changed": (new[:, 0] * old[0] > 0) & ~np.isclose(new, old).all(axis=1),
        }
        return {kind: np.flatnonzero(where.any(axis=0)) for kind, where in kinds.items() if where.any()}

    @property
    def runs(self) -> "pd.DataFrame":
        """A row for each case and seed."""
        import pandas as pd

        return pd.DataFrame(
            {"case": case, "seed": seed, **figures}
            for case, runs in self._runs.items()
            for seed, figures in zip(self.seeds, runs, strict=True)
        )

    @cached_property
    def links(self) -> "pd.DataFrame":
        """A row for each of the `common` links: its means in each case, and their changes with margins."""
        import pandas as pd

        columns: dict[str, Any] = {"link": self.common.network.link_ids}
        for case, outcomes in self.outcomes.items():
            by_seed = self.common.spread(case, np.array([each.by_link for each in outcomes]))
            parts = {"": by_seed.mean(axis=0)}
            if case == self.reference:
                reference = by_seed
            else:
                parts["_change"], parts["_margin"] = estimate(by_seed - reference)
            for row, name in enumerate(BY_LINK):
                columns |= {f"{name}{part}:{case}": values[row].round(4) for part, values in parts.items()}
        return pd.DataFrame(columns)

    def figures(self) -> dict[str, dict[str, Any]]:
        rows = {case: _part(self.means(case), "mean") for case in self.days}
        for case in list(self.days)[1:]:
            rows[f"change: {case}"] = _part(self.changes(case), "mean")
            if len(self.seeds) > 1:
                rows[f"margin: {case}"] = _part(self.changes(case), "margin")
        return rows

    @property
    def summary(self) -> dict[str, Any]:
        """The reference's mean figures, and under "cases" those of all."""
        cases = {
            case: {
                **self.options.get(case, {}),
                **{part: _part(self.means(case), part) for part in Estimate._fields},
                "change": _part(self.changes(case), "mean"),
                "change_margin": _part(self.changes(case), "margin"),
                "edits": list(self.days[case].scenario.edits),
                "settled": case not in self.unsettled,
            }
            for case in self.days
        }
        run: dict[str, Any] = {
            "seed": self.seeds[0],
            "seeds": len(self.seeds),
            "epochs": self.epochs,
            "jitter": self.jitter,
        }
        run |= {"margin": self.margin, "margin_met": self.margin_met}
        return {"reference": self.reference, **run, **cases[self.reference]["mean"], "cases": cases}

    def __repr__(self) -> str:
        """A column for each row of `table`, since the figures are many and their changes often small."""
        table = self.table.T.dropna(how="all").to_string(float_format="{:z,.3f}".format, na_rep="")
        return f"{table}\n\n{self.verdict}".rstrip()

    def write_files(self, folder: Path) -> None:
        write_table(self.runs, folder / RUNS_FILE)
        write_table(self.links, folder / LINKS_FILE)
        write_table(self.mode_shift, folder / MODES_FILE)
        write_table(self.groups, folder / GROUPS_FILE)

    def write_geojson(self, path: StrPath) -> None:
        """Write `links` for a map."""
        write_links(self.common.network, self.links, path, self.scenario.inputs)


def _part(figures: dict[str, Estimate], part: str) -> dict[str, float]:
    return {name: float(getattr(each, part)) for name, each in figures.items()}


def _stacked(tables: dict[Any, "pd.DataFrame"], names: list[str]) -> "pd.DataFrame":
    """One table, with the keys as its first columns."""
    import pandas as pd

    filled = {key: table for key, table in tables.items() if len(table)}
    return pd.concat(filled or tables, names=names).reset_index(names).reset_index(drop=True)
