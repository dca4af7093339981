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
from kineplan.report.charts import GAIN, LOSS, Bars, Layer, Map, Panel, Section, Table, counted, number
from kineplan.report.difference_text import answer, streets_of
from kineplan.report.gains import gains
from kineplan.report.headlines import SCORE, WHOLE, headline_table, headline_tiles, measure, size_of
from kineplan.report.modes import transit_section
from kineplan.report.pages import Page
from kineplan.report.sections import MAP_USE, Days
from kineplan.traffic.whatif.difference import Difference
from kineplan.traffic.whatif.outcomes import Estimate

_MOST_RINGS = 200
"""Changed links of one kind are ringed on the map only if there are no more than this."""
_GAINING = 10
"""How many of the streets that gain traffic are listed."""
_LOSING = 5
"""The same for those that lose it."""


def difference_page(result: Difference) -> Page:
    """The page of a difference: each case against the first, which is the reference."""
    days = Days(result.days)
    (reference, *others) = result.days
    people = []
    for place, case in enumerate(others, 1):
        section = gains(result.days[reference], result.days[case], result.same_persons(case))
        name = f"gains-{place}" if len(others) > 1 else "gains"
        title = f"Each person's change, with the first seed: {case}"
        method = f"{section.method} One seed's changes include those by chance."
        people.append(replace(section, name=name, title=title, method=method))
    seeds = f"{len(result.seeds)} seeds from" if len(result.seeds) > 1 else "seed"
    epochs = counted(result.epochs, "epoch")
    return Page(
        f"{' / '.join(others)} against {reference}",
        f"{reference}: {size_of(result.scenario)}; {epochs}, {seeds} {result.seeds[0]}",
        [
            _answer(result),
            _map(result, days),
            _streets(result),
            edits_section(result),
            money_section(result),
            winners_section(result),
            modes_section(result),
            transit_section(result.days),
            _spread(result),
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
    remarks = {name: f"change: {change}" for name, change in changes[others[0]].items()}
    tiles = headline_tiles(*(result.figures()[case] for case in result.days), remarks=remarks)
    text = "\n\n".join([*(answer(result, case) for case in others), result.verdict]).strip()
    table = headline_table(rows, strong=f"Change to {others[0]}" if len(others) == 1 else "")
    panels: list[Panel] = [tiles, table] if len(others) == 1 else [table]
    return Section("answer", "The answer", text, panels, f"{_method(result)} {SCORE}")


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
        "margin may be chance. Maps and charts of transit, times and persons show the first seed."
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
    chart = Map(days.network, layers, days.frames, marked=marked, focus=focus, flow_factor=days.flow_factor)
    text = f"Orange links carry more cars than in “{result.reference}”, and blue ones fewer."
    method = (
        f"The map shows the first seed. The delay layers show the time that a car loses on a link. {MAP_USE}"
    )
    return Section("map", "Where the traffic goes", text, [chart], method)


def _streets(result: Difference) -> Section:
    links = result.links
    others = list(result.days)[1:]
    panels: list[Panel] = []
    for case in others:
        streets = {
            1: streets_of(result, case, 1, _GAINING),
            -1: streets_of(result, case, -1, _LOSING),
        }
        before, change, margin = (
            links[f"vol_car{part}"].to_numpy()
            for part in (f":{result.reference}", f"_change:{case}", f"_margin:{case}")
        )
        suffix = f" in {case}" if len(others) > 1 else ""
        columns = ["Change in cars", f"Cars in {result.reference}", "Change in car km"]
        for sign, heading in (1, "More traffic"), (-1, "Less traffic"):
            rows = [
                [
                    street.name,
                    with_margin(WHOLE, Estimate(change[street.peak], margin[street.peak]), "+"),
                    WHOLE(before[street.peak]),
                    number(sign * street.car_km, ",.0f", "+"),
                ]
                for street in streets[sign]
            ]
            ids = [result.common.network.link_ids[street.links].tolist() for street in streets[sign]]
            if rows:
                panels.append(Table([heading + suffix, *columns], rows, links=ids))
        both = [*streets[1], *reversed(streets[-1])]
        peaks = [street.peak for street in both]
        if both:
            title = f"Cars in the day: change from {result.reference} to {case}"
            names = [street.name for street in both]
            colours = [LOSS if each > 0 else GAIN for each in change[peaks]]
            panels.append(
                Bars(title, names, {case: change[peaks]}, errors={case: margin[peaks]}, colours=colours)
            )
    text = "The streets whose traffic changes most. Choose one to see it on the map."
    method = (
        "Figures are means over the seeds. Streets are ranked by their change in car kilometres, on the "
        "links whose change is beyond its margin and at least a twentieth of the largest. Cars are those of "
        "the link that changes most, in one direction. A street can gain in one part and lose in "
        "another."
    )
    return Section("volumes", "Which streets take the traffic", text, panels, method)
