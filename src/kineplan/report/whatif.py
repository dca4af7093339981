"""The page of `diff`."""

from dataclasses import replace

import numpy as np

from kineplan.report.appraisal import (
    edits_section,
    modes_section,
    money_section,
    winners_section,
    with_margin,
)
from kineplan.report.charts import Bars, Layer, Map, Section
from kineplan.report.gains import gains
from kineplan.report.headlines import SCORE, headline_table, headline_tiles, measure, size_of
from kineplan.report.pages import Page
from kineplan.report.sections import Days
from kineplan.traffic.whatif.difference import Difference

_MOST_RINGS = 200
"""Changed links of one kind are ringed on the map only if there are no more than this."""
_LINKS_SHOWN = 16
"""The bars in the chart of the largest changes."""


def difference_page(result: Difference) -> Page:
    """The page of a difference: each case against the first, which is the reference."""
    days = Days(result.days)
    (reference, *others) = result.days
    people = []
    for number, case in enumerate(others, 1):
        section = gains(result.days[reference], result.days[case], result.same_persons(case))
        name = f"gains-{number}" if len(others) > 1 else "gains"
        people.append(replace(section, name=name, title=f"{section.title}: {case}"))
    seeds = f"{len(result.seeds)} seeds from" if len(result.seeds) > 1 else "seed"
    return Page(
        f"{' / '.join(others)} against {reference}",
        f"{reference}: {size_of(result.scenario)}; {result.epochs} epochs, {seeds} {result.seeds[0]}",
        [
            _answer(result),
            edits_section(result),
            money_section(result),
            modes_section(result),
            winners_section(result),
            _spread(result),
            _map(result, days),
            _links(result),
            days.heat_maps(),
            days.timing(),
            *people,
        ],
        [
            note
            for note in result.scenario.notes
            if not any(note in day.scenario.edits for day in result.days.values())
        ],
    )


def _answer(result: Difference) -> Section:
    others = list(result.days)[1:]
    shown = [name for name in result.means(result.reference) if not name.startswith("share_")]
    rows = {
        case: {n: with_margin(measure(n), v) for n, v in result.means(case).items() if n in shown}
        for case in result.days
    }
    changes = {
        case: {n: with_margin(measure(n), v, "+") for n, v in result.changes(case).items() if n in shown}
        for case in others
    }
    rows |= {f"Change to {case}": change for case, change in changes.items()}
    tiles = headline_tiles(*(result.figures()[case] for case in result.days), remarks=changes[others[0]])
    text = f"{_method(result)} {result.verdict} {SCORE}"
    table = headline_table(rows, strong=f"Change to {others[0]}" if len(others) == 1 else "")
    return Section("answer", "The answer", text, [tiles, table] if len(others) == 1 else [table])


def _method(result: Difference) -> str:
    goals = {"system": "for the best total score", "user": "as people would choose by themselves"}
    ways = {}
    for case, options in result.options.items():
        ways[case] = goals[options["objective"]]
        if options["compliance"] < 1:
            ways[case] += f", followed by {options['compliance']:.0%}"
    if not ways:
        text = "Each case's plans were simulated as given."
    elif len(set(ways.values())) == 1:
        text = f"In each case, routes and departures were planned {ways[result.reference]}."
    else:
        text = f"Routes and departures were planned {'; '.join(f'{w} ({case})' for case, w in ways.items())}."
    if result.jitter:
        text += f" People are {result.jitter:g} minutes off schedule."
    if len(result.seeds) == 1:
        return f"{text} With one seed, a change cannot be told from chance."
    return (
        f"{text} Figures are means over {len(result.seeds)} seeds, ± their 95% margin: a change within its "
        "margin may be chance. Maps and charts of times and persons show the first seed."
    )


def _spread(result: Difference) -> Section:
    seeds = result.seeds
    runs = result.runs.set_index(["case", "seed"])
    (reference, *others) = result.days
    panels = [
        Bars(
            f"{measure(name).label}: change from {reference}",
            [str(seed) for seed in seeds],
            {case: (runs[name][case] - runs[name][reference]).to_numpy() for case in others},
            x_label="Seed",
            first_colour=1,
        )
        for name in ("mean_trip_min", "mean_score", "delay_hours")
    ]
    text = "The change that each seed gives. Bars of one height mean that chance plays little part."
    return Section("seeds", "The spread over seeds", text, panels if len(seeds) > 1 else [])


def _map(result: Difference, days: Days) -> Section:
    old = days.profiles[result.reference].cars
    layers = {}
    shifts = {case: (each.cars - old).astype(np.float32) for case, each in list(days.profiles.items())[1:]}
    # The colours change at round shares of about the largest change.
    top = 10 ** np.rint(np.log10(max(50, *(np.abs(each[0]).max() for each in shifts.values()))))
    steps = [top * share for share in (-0.5, -0.1, -0.02, 0.02, 0.1, 0.5)]
    for case, shift in shifts.items():
        cars = np.maximum(old, days.profiles[case].cars, dtype=np.float32)
        name = f"Change in cars: {case}" if len(shifts) > 1 else "Change in cars"
        layers[name] = Layer(shift, "Change in cars", steps, cars, "Cars in the busier case")
    delays = {f"Delay: {case}": layer for case, layer in days.delay_layers().items()}
    first, second, *rest = delays
    order = [*list(layers)[:1], second, first, *rest, *list(layers)[1:]]
    marked = {
        kind: links.tolist() for kind, links in result.changed_links().items() if len(links) <= _MOST_RINGS
    }
    layers = {name: (layers | delays)[name] for name in order}
    focus = np.max([np.abs(shift[0]) for shift in shifts.values()], axis=0)
    focus[focus < steps[3]] = 0
    chart = Map(days.network, layers, days.frames, marked=marked, focus=focus)
    text = (
        f"Red links carry more cars than in {result.reference}, and blue ones fewer. The delay layers show "
        "the time that a car loses on a link. Slide through the day, drag and zoom, and point at a link."
    )
    return Section("map", "Where the traffic goes", text, [chart])


def _links(result: Difference) -> Section:
    links = result.links
    others = list(result.days)[1:]
    size = links[[f"vol_car_change:{case}" for case in others]].abs().max(axis=1)
    shown = links.loc[size[size > 0].nlargest(_LINKS_SHOWN).index]
    bars = Bars(
        f"Cars in the day: change from {result.reference}",
        shown["link"].tolist(),
        {case: shown[f"vol_car_change:{case}"].to_numpy() for case in others},
        x_label="Link",
        errors={case: shown[f"vol_car_margin:{case}"].to_numpy() for case in others},
        first_colour=1,
    )
    text = "The links whose traffic changes most, as means over the seeds with their margins."
    return Section("volumes", "The largest changes", text, [bars] if len(shown) else [])
