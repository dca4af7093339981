"""What `diff` returns: each case's figures over the seeds, and their changes from the first case.

Cases share their seeds, so a change is taken seed by seed. Its margin is half the width of Student's 95%
confidence interval, and covers chance alone.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kineplan.outputs import StrPath, write_table
from kineplan.traffic.base.arrays import Floats, Offsets
from kineplan.traffic.formats.geojson import write_links
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.records.common_links import CommonLinks, common_links
from kineplan.traffic.results import Result
from kineplan.traffic.simulation.day import Day

if TYPE_CHECKING:
    import pandas as pd

RUNS_FILE = "diff_runs.csv"
LINKS_FILE = "diff_links.csv"
_BY_LINK = ("vol_car", "delay_hours")


class Outcome(NamedTuple):
    """What is kept of one run."""

    figures: dict[str, float]
    by_link: Floats
    """A row for each of `_BY_LINK`."""


class Estimate(NamedTuple):
    mean: Any
    margin: Any
    """NaN with a single seed."""


def outcome(day: Day) -> Outcome:
    links = day.links
    totals = {
        "trips": len(day.trip_seconds),
        "trip_hours": np.nansum(day.trip_seconds) / 3600,
        "delay_hours": links["delay_hours"].sum(),
        "car_km": links["vol_car"] @ links["length"] / 1000,
    }
    return Outcome(day.headline | totals, links[list(_BY_LINK)].to_numpy(float).T)


def estimate(by_seed: Any) -> Estimate:
    """The mean along the first axis, and its margin."""
    from scipy.special import stdtrit

    values = np.asarray(by_seed, float)
    seeds = len(by_seed)
    spread = values.std(axis=0, ddof=1) if seeds > 1 else values[0] * np.nan
    return Estimate(values.mean(axis=0), stdtrit(seeds - 1, 0.975) * spread / np.sqrt(seeds))


@dataclass(frozen=True, eq=False, repr=False)
class Difference(Result):
    """Several cases, each run with the same seeds. The first is the reference."""

    days: dict[str, Day]
    """Each case's day with the first seed."""
    outcomes: dict[str, list[Outcome]]
    options: dict[str, dict[str, Any]]
    """How each case was planned; empty if none was."""
    epochs: int
    jitter: float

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

    def means(self, case: str) -> dict[str, Estimate]:
        """Each figure of a case."""
        runs = [each.figures for each in self.outcomes[case]]
        return {name: estimate([run[name] for run in runs]) for name in runs[0]}

    def changes(self, case: str) -> dict[str, Estimate]:
        """Each figure of a case, less that of the reference."""
        pairs = list(zip(self.outcomes[self.reference], self.outcomes[case], strict=True))
        names = pairs[0][0].figures
        return {name: estimate([b.figures[name] - a.figures[name] for a, b in pairs]) for name in names}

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
            {"case": case, "seed": seed, **each.figures}
            for case, outcomes in self.outcomes.items()
            for seed, each in zip(self.seeds, outcomes, strict=True)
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
            for row, name in enumerate(_BY_LINK):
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
            }
            for case in self.days
        }
        run = {"seed": self.seeds[0], "seeds": len(self.seeds), "epochs": self.epochs, "jitter": self.jitter}
        return {"reference": self.reference, **run, **cases[self.reference]["mean"], "cases": cases}

    def __repr__(self) -> str:
        """A column for each row of `table`, since the figures are many and their changes often small."""
        return self.table.T.dropna(how="all").to_string(float_format="{:z,.3f}".format, na_rep="")

    def write_files(self, folder: Path) -> None:
        write_table(self.runs, folder / RUNS_FILE)
        write_table(self.links, folder / LINKS_FILE)

    def write_geojson(self, path: StrPath) -> None:
        """Write `links` for a map."""
        write_links(self.common.network, self.links, path, self.scenario.inputs)


def _part(figures: dict[str, Estimate], part: str) -> dict[str, float]:
    return {name: float(getattr(each, part)) for name, each in figures.items()}
