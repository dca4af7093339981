"""The sections of `diff` on what was changed, and on what that is worth."""

import re
from typing import Any

import numpy as np

from kineplan.report.charts import Bars, Panel, Section, Table, counted
from kineplan.report.headlines import WHOLE, Measure
from kineplan.report.places import link_names
from kineplan.traffic.whatif.difference import Difference
from kineplan.traffic.whatif.outcomes import Estimate

_MONEY = {"user_benefit": "Users' benefit", "revenue": "Revenue", "net_benefit": "Net benefit"}
_CENTS = Measure("", ",.2f")
_SHARE = Measure("", ".1%")
_MOST_GROUPS = 12


def with_margin(show: Measure, value: Estimate, sign: str = "") -> str:
    """A figure and its margin. A small change has more decimals than usual.

    So has a figure whose margin would round to 0. A margin too small even for two more is left out.
    """
    if sign and 0 < np.fmax(abs(value.mean), value.margin) < 0.5:
        show = show._replace(pattern=".2%" if "%" in show.pattern else ".3f")
    finer = show
    for _ in range(3):
        if not value.margin > 0:
            break
        if finer(value.margin) != finer(0):
            return f"{finer(value.mean, sign)} ± {finer(value.margin)}"
        finer = finer._replace(pattern=re.sub(r"\d+", lambda digits: str(int(digits[0]) + 1), finer.pattern))
    return show(value.mean, sign)


def edits_section(result: Difference) -> Section:
    network = result.common.network

    def with_street(quoted: re.Match) -> str:
        (name,) = link_names(network, [quoted[1]])
        return quoted[0] if name == quoted[1] else name

    edits = [(case, edit) for case in result.days for edit in result.edits(case)]
    rows = [[f"{case}: " + re.sub(r"'([^' ]+)'", with_street, edit)] for case, edit in edits]
    return Section("edits", "What was changed", "", [Table(["Change"], rows)] if rows else [])


def money_section(result: Difference) -> Section:
    rows = []
    sentences = []
    for case in list(result.days)[1:]:
        appraisal = result.appraisal(case)
        if appraisal.persons:
            totals = [appraisal.totals[name] for name in _MONEY]
            net = with_margin(WHOLE, appraisal.totals["net_benefit"], "+")
            sentences.append(f"The net benefit of “{case}” is {net}.")
            each = [Estimate(*np.divide(total, appraisal.persons)) for total in totals]
            rows.append(
                [
                    f"{case}: {counted(appraisal.persons, 'person')}",
                    *(with_margin(WHOLE, v, "+") for v in totals),
                ]
            )
            rows.append([f"{case}: per person", *(with_margin(_CENTS, value, "+") for value in each)])
    text = " ".join(sentences)
    method = (
        "In the scenario's money, for one day and for the simulated persons whom both cases have. "
        "The users' benefit is the change in their scores, after all that they pay. Revenue is the change in "
        "tolls and fares. What it costs to build or to run anything is not counted."
    )
    panels = [Table(["", *_MONEY.values()], rows)] if rows else []
    return Section("money", "Benefits in money", text, panels, method)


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
        [case, f"{old} to {new}", with_margin(WHOLE, Estimate(*trips))]
        for case, old, new, *trips in result.mode_shift.itertuples(index=False)
    ]
    clear = [shift for shift in result.mode_shift.itertuples(index=False) if not shift[3] <= shift[4]]
    kind = "net shift beyond its margin" if len(result.seeds) > 1 else "net shift"
    largest = {case: f"from {old} to {new}" for case, old, new, *_ in reversed(clear)}
    text = " ".join(
        f"In “{case}”, the largest {kind} is {largest[case]}."
        if case in largest
        else f"In “{case}”, there is no {kind}."
        for case in others
    )
    method = (
        "By each trip's main mode. A net shift is the trips that change one way, less those that change back."
    )
    panels: list[Panel] = [bars, Table(["Case", "Net shift", "Trips"], rows)]
    return Section("modes", "The shift between modes", text, panels if rows else [], method)


def winners_sentence(result: Difference, case: str) -> list[str]:
    """A sentence on how many persons win and lose in a `case`; none if it shares none with the reference."""
    groups = result.groups
    everyone = groups[(groups["case"] == case) & (groups["attribute"] == "") & (groups["persons"] > 0)]
    return [
        f"Of {counted(persons, 'person')}, {counted(round(persons * winners), 'wins', 'win')} and "
        f"{counted(round(persons * losers), 'loses', 'lose')}."
        for persons, winners, losers in everyone[["persons", "winners", "losers"]].itertuples(index=False)
    ]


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
            WHOLE(row["persons"]),
            cell(row, "benefit", _CENTS, "+"),
            cell(row, "winners", _SHARE),
            cell(row, "losers", _SHARE),
        ]
        for row in groups[rank <= _MOST_GROUPS].to_dict("records")
    ]
    text = " ".join(
        f"“{case}”: {sentence}" if several else sentence
        for case in list(result.days)[1:]
        for sentence in winners_sentence(result, case)
    )
    method = (
        "Before any revenue is returned. A person wins or loses if her day changes by more than a minute of "
        "driving is worth, and by more than her own margin. For the others, the seeds cannot tell."
    )
    if (rank > _MOST_GROUPS).any():
        method += f" Only an attribute's {_MOST_GROUPS} largest groups are shown; diff_groups.csv has all."
    table = Table(["", "Persons", "Benefit per person", "Winners", "Losers"], rows)
    return Section("winners", "Winners and losers", text, [table] if rows else [], method)
