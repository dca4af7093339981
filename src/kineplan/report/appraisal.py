"""The sections of `diff` on what was changed, and on what that is worth."""

from typing import Any

import numpy as np

from kineplan.report.charts import Bars, Panel, Section, Table
from kineplan.report.headlines import Measure
from kineplan.traffic.whatif.difference import Difference
from kineplan.traffic.whatif.outcomes import Estimate

_MONEY = {"user_benefit": "Users' benefit", "revenue": "Revenue", "net_benefit": "Their sum"}
_WHOLE = Measure("", ",.0f")
_CENTS = Measure("", ",.2f")
_SHARE = Measure("", ".1%")
_MOST_GROUPS = 12


def with_margin(show: Measure, value: Estimate, sign: str = "") -> str:
    """A figure and its margin. A small change has more decimals than usual."""
    if sign and 0 < np.fmax(abs(value.mean), value.margin) < 0.5:
        show = show._replace(pattern=".2%" if "%" in show.pattern else ".3f")
    mean = show(value.mean, sign if value.mean else "")
    return f"{mean} ± {show(value.margin)}" if value.margin > 0 else mean


def edits_section(result: Difference) -> Section:
    rows = [[f"{case}: {edit}"] for case in result.days for edit in result.edits(case)]
    text = "As the edited scenarios record it."
    return Section("edits", "What was changed", text, [Table(["Change"], rows)] if rows else [])


def money_section(result: Difference) -> Section:
    rows = []
    for case in list(result.days)[1:]:
        appraisal = result.appraisal(case)
        if appraisal.persons:
            totals = [appraisal.totals[name] for name in _MONEY]
            each = [Estimate(*np.divide(total, appraisal.persons)) for total in totals]
            rows.append(
                [f"{case}: all {appraisal.persons:,} persons", *(with_margin(_WHOLE, v, "+") for v in totals)]
            )
            rows.append([f"{case}: per person", *(with_margin(_CENTS, value, "+") for value in each)])
    text = (
        "In the scenario's money, for one day and for the simulated persons whom both cases have. The users' "
        "benefit is the change in their scores, after all that they pay. Revenue is the change in tolls and "
        "fares. What it costs to build or to run anything is not counted."
    )
    return Section("money", "Benefits in money", text, [Table(["", *_MONEY.values()], rows)] if rows else [])


def modes_section(result: Difference) -> Section:
    others = list(result.days)[1:]
    names = [name for name in result.means(result.reference) if name.startswith("share_")]
    changes = {
        case: 100 * np.array([result.changes(case)[name] for name in names]).reshape(-1, 2) for case in others
    }
    bars = Bars(
        f"Share of the trips: points of change from {result.reference}",
        [name.removeprefix("share_") for name in names],
        {case: each[:, 0] for case, each in changes.items()},
        x_label="Mode",
        errors={case: each[:, 1] for case, each in changes.items()},
        first_colour=1,
    )
    rows = [
        [case, f"{old} to {new}", with_margin(_WHOLE, Estimate(*trips))]
        for case, old, new, *trips in result.mode_shift.itertuples(index=False)
    ]
    text = (
        "By each trip's main mode. A net shift is the trips that change one way, less those that change back."
    )
    panels: list[Panel] = [bars, Table(["Case", "Net shift", "Trips"], rows)]
    return Section("modes", "The shift between modes", text, panels if rows else [])


def winners_section(result: Difference) -> Section:
    def cell(row: Any, name: str, show: Measure, sign: str = "") -> str:
        return with_margin(show, Estimate(row[name], row[f"{name}_margin"]), sign)

    groups = result.groups
    rank = groups.groupby(["case", "attribute"])["persons"].rank(method="first", ascending=False)
    several = len(result.days) > 2
    rows = [
        [
            (f"{row['case']}: " if several else "")
            + (f"{row['attribute']} {row['value']}" if row["attribute"] else "All"),
            _WHOLE(row["persons"]),
            cell(row, "benefit", _CENTS, "+"),
            cell(row, "winners", _SHARE),
            cell(row, "losers", _SHARE),
        ]
        for row in groups[rank <= _MOST_GROUPS].to_dict("records")
    ]
    text = (
        "Before any revenue is returned. A person wins or loses if her day changes by more than a minute of "
        "driving is worth, and by more than her own margin. For the others, the seeds cannot tell."
    )
    if (rank > _MOST_GROUPS).any():
        text += f" Only the {_MOST_GROUPS} largest groups of an attribute are shown; diff_groups.csv has all."
    table = Table(["", "Persons", "Benefit per person", "Winners", "Losers"], rows)
    return Section("winners", "Winners and losers", text, [table] if rows else [])
