"""The page of `steer`."""

import numpy as np

from kineplan.report.charts import Section, Table, clock, counted, in_words, number
from kineplan.report.gains import gains
from kineplan.report.headlines import (
    FINISHED,
    MEASURES,
    SCORE,
    from_to,
    headline_table,
    headline_tiles,
    size_of,
)
from kineplan.report.modes import transit_section
from kineplan.report.pages import Page
from kineplan.report.places import link_names
from kineplan.report.sections import Days
from kineplan.traffic import SteerResult

_NAMES = {
    "open_loop": "No advice",
    "closed_loop": "Steered from probes",
    "full_knowledge": "Steered with full knowledge",
    "no_incidents": "The same day without incidents",
}
"""The heading of each of the four days."""
_LISTED = 20
"""The most incidents that the table lists, and the most false alarms."""
_NAMED = 3
"""The most false alarms that the answer names."""


def steer_page(result: SteerResult) -> Page:
    """The page of a steered day, beside the same day without advice."""
    scenario = result.scenario
    options = result.options
    days = Days({_NAMES[name]: getattr(result, name) for name in ("open_loop", "closed_loop")})
    true = np.unique(result.incidents.link).tolist()
    kinds = {"Incident": true, "False alarm": [link for link in result.noticed if link not in true]}
    marked = {kind: links for kind, links in kinds.items() if links}
    return Page(
        f"{scenario.name}: a steered day",
        f"{size_of(scenario)}; {100 * options['probe_share']:.3g}% are probes and "
        f"{options['compliance']:.0%} follow advice; seed {result.closed_loop.seed}",
        [
            _answer(result),
            _incidents(result),
            days.map(marked),
            days.routes(),
            transit_section(days.days),
            days.heat_maps(),
            days.timing(),
            gains(result.open_loop, result.closed_loop),
        ],
        scenario.notes,
    )


def _answer(result: SteerResult) -> Section:
    figures = result.figures()
    remarks = {
        name: f"{MEASURES[name](figures['no_incidents'][name])} without incidents"
        for name in ("mean_trip_min", "mean_score")
    }
    tiles = headline_tiles(figures["open_loop"], figures["closed_loop"], remarks=remarks)
    advice = "It gave no advice."
    if result.rerouted_legs or result.retimed_departures:
        advice = (
            f"It changed {counted(result.rerouted_legs, 'route')} and "
            f"{counted(result.retimed_departures, 'departure')}. With that advice, "
            f"{from_to(figures['open_loop'], figures['closed_loop'])}."
        )
    method = (
        "First, everyone keeps to the morning's plans. Then the same day is steered by a controller that "
        "sees only counts of probes. With full knowledge, it sees every car, and each "
        f"incident as it begins. {FINISHED} {SCORE}"
    )
    table = headline_table({_NAMES[name]: row for name, row in figures.items()}, _NAMES["closed_loop"])
    return Section("answer", "The answer", f"{_alarms(result)} {advice}", [tiles, table], method)


def _alarms(result: SteerResult) -> str:
    """What happened, and what the controller believed."""
    found = result.detections
    found["place"] = link_names(result.scenario.network, found["link"], "link ")
    true = found[found["start"].notna()]
    false = found[found["start"].isna()]
    if len(true) == 1:
        incident = true.iloc[0]
        seen = f"noticed it at {clock(incident.noticed)}" if incident.noticed >= 0 else "did not notice it"
        text = f"An incident began on {incident.place} at {clock(incident.start)}, and the controller {seen}."
    elif len(true):
        text = f"Of {len(true):,} incidents, the controller noticed {true['noticed'].count():,}."
    else:
        text = "There was no incident" + ("." if len(false) else ", and the controller raised no alarm.")
    if len(false):
        named = false[["place", "noticed"]].to_numpy()[:_NAMED]
        places = in_words([f"on {place} at {clock(time)}" for place, time in named])
        such_as = "such as " if len(false) > _NAMED else ""
        text += f" The controller raised {counted(len(false), 'false alarm')}, {such_as}{places}."
    return text


def _incidents(result: SteerResult) -> Section:
    found = result.detections
    is_false = found["start"].isna()
    listed = found.groupby(is_false).head(_LISTED)
    names = link_names(result.scenario.network, listed["link"])
    cells = [
        [
            name,
            "False alarm" if np.isnan(start) else "Incident",
            clock(start),
            clock(end),
            number(factor, ".0%"),
            clock(noticed),
        ]
        for name, (_, start, end, factor, noticed) in zip(names, listed.itertuples(index=False), strict=True)
    ]
    text = (
        f"The day had {counted((~is_false).sum(), 'incident')} and {counted(is_false.sum(), 'false alarm')}."
    )
    if len(listed) < len(found):
        text += f" At most the first {_LISTED} of each are listed."
    method = "The controller is told of no incident. One that holds nobody up cannot be noticed."
    columns = ["Link", "What", "From", "Until", "Capacity left", "Noticed"]
    table = Table(columns, cells, links=[[link] for link in listed["link"]])
    return Section("incidents", "Incidents and alarms", text, [table] if cells else [], method)
