"""Sections about simulated days, for any page. `Days` holds the days to set side by side, by name."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from kineplan.report.charts import Bars, HeatMap, Layer, Lines, Map, Section, Table, clock, in_words, number
from kineplan.report.places import link_names
from kineplan.traffic.base.arrays import Offsets
from kineplan.traffic.records.common_links import common_links
from kineplan.traffic.records.link_totals import LinkProfile, link_profile, time_edges
from kineplan.traffic.records.trip_totals import route_counts, trip_counts
from kineplan.traffic.simulation.day import Day

DELAY_STEPS = (0.25, 1, 3, 10, 30)
"""The minutes of delay at which a map changes colour."""
MAP_USE = "Drag to move, pinch or double-click to zoom, and tap or point at a link for its figures."
"""The sentence below every map."""
_SMALL_NETWORK = 40
"""A chart shows every link of a network that has no more than this."""
_WORST_LINKS = 20
"""Of a larger network, it shows so many of the most delayed."""
_TABLE_LINKS = 10
"""The rows of the table of delays."""
_MOST_ROUTES = 12
"""The most routes that a chart shows."""


class Days:
    """Named days, summed up once for all the sections that show them. Links are matched by id.

    Args:
        days: By name, in the order in which they are shown.
    """

    def __init__(self, days: Mapping[str, Day]):
        self.days = days
        self.common = common_links({name: day.scenario.network for name, day in days.items()})
        self.network = self.common.network
        self.flow_factor = next(iter(days.values())).scenario.settings.flow_factor
        self.edges = time_edges(days.values())
        spans = [f"{clock(start)}–{clock(end)}" for start, end in pairwise(self.edges)]
        self.frames = ["Whole day", *spans]

    @cached_property
    def profiles(self) -> dict[str, LinkProfile]:
        return {
            name: LinkProfile._make(self.common.spread(name, each) for each in link_profile(day, self.edges))
            for name, day in self.days.items()
        }

    @cached_property
    def worst(self) -> Offsets:
        """The links, from that with the most delay on any of the days and, among equals, the most cars."""
        delay, cars = np.max([(each.delay[0], each.cars[0]) for each in self.profiles.values()], axis=0)
        return np.lexsort((-cars, -delay))

    def delay_layers(self) -> dict[str, Layer]:
        """For each day, a map layer of the minutes that a car loses on each link."""
        layers = {}
        for name, each in self.profiles.items():
            cars = each.cars.astype(np.float32)
            minutes = np.maximum(cars, 1)  # A city has millions of these, so they are worked out in place.
            minutes *= 60
            np.divide(each.delay, minutes, out=minutes)
            layers[name] = Layer(minutes, "Minutes lost per car", DELAY_STEPS, cars, "Cars", decimals=1)
        return layers

    def map(self, marked: Mapping[str, Sequence[int]] | None = None) -> Section:
        """A map of the delays of each day.

        Args:
            marked: Link numbers to ring, by what is special about them. By default, the worst links of a
                large network.
        """
        worst = self.worst[:_TABLE_LINKS]
        hours = {name: each.delay[0] / 3600 for name, each in self.profiles.items()}
        most = np.max(list(hours.values()), axis=0)
        text = "No time is lost on any link."
        if most[worst[0]] > 0:
            pattern = ",.1f" if most.sum() < 100 else ",.0f"
            totals = [f"{number(each.sum(), pattern)} hours" for each in hours.values()]
            (place,) = link_names(self.network, self.network.link_ids[worst[:1]], "link ")
            day = max(hours, key=lambda name: hours[name][worst[0]])
            totals = [total + self._on(name) for total, name in zip(totals, hours, strict=True)]
            text = f"Cars lose {in_words(totals)} in all. The worst place is {place}{self._on(day)}."
            if not marked and len(most) > _SMALL_NETWORK:
                marked = {"Among the worst links": worst[most[worst] > 0].tolist()}
        chart = Map(
            self.network, self.delay_layers(), self.frames, marked=marked or {}, flow_factor=self.flow_factor
        )
        method = f"Colour is the time that a car loses on a link, against an empty road. {MAP_USE}"
        return Section("map", "Where time is lost", text, [chart], method)

    def routes(self) -> Section:
        """The paper's Figure 5: cars by route where many share their ends, and else by link.

        The days must number their links alike.
        """
        ids = self.network.link_ids
        found = route_counts(self.days, least_share=0.1)
        if found is None or len(found.routes) < 2:
            bars = self._cars(self.worst[:_WORST_LINKS], "Link, the most delayed first")
            text = "The links on which the most time is lost. Choose one to see it on the map."
            return Section("volumes", "The worst links", text, [self._delay_table(), bars])
        shown = np.sort(np.argsort(-np.max(list(found.cars.values()), axis=0), kind="stable")[:_MOST_ROUTES])
        routes = [found.routes[i] for i in shown]
        routes_on_link = np.bincount(np.concatenate(routes))
        own_links = np.array([route[routes_on_link[route].argmin()] for route in routes])
        names = [f"via {name}" for name in self._names(own_links)]
        cars = {name: each[shown] for name, each in found.cars.items()}
        bars = Bars("Cars by route, on the busiest journey", names, cars, x_label="Route")
        origin, destination = link_names(self.network, ids[[found.origin, found.destination]], "link ")
        text = f"The busiest journey is from {origin} to {destination}."
        if len(shown) < len(found.routes):
            text += f" These are the {len(shown)} most used of its {len(found.routes):,} routes."
        by_link = [self._cars(np.arange(len(ids)), "Link")] if len(ids) <= _SMALL_NETWORK else []
        return Section("volumes", "Volumes by route", text, [bars, *by_link])

    def _on(self, day: str) -> str:
        """What follows a figure to say which day it is of."""
        return f" ({day})" if len(self.days) > 1 else ""

    def _names(self, links: Offsets) -> list[str]:
        return link_names(self.network, self.network.link_ids[links])

    def _cars(self, links: Offsets, label: str) -> Bars:
        cars = {name: each.cars[0, links] for name, each in self.profiles.items()}
        return Bars("Cars by link", self._names(links), cars, x_label=label)

    def _delay_table(self) -> Table:
        network = self.network
        links = self.worst[:_TABLE_LINKS]
        columns = {"Link": self._names(links)}
        for name, each in self.profiles.items():
            heading = f"Hours lost: {name}" if len(self.days) > 1 else "Hours lost"
            columns[heading] = [number(value / 3600) for value in each.delay[0, links]]
        columns["Length (m)"] = [number(value, ",.0f") for value in network.length[links]]
        capacity = network.capacity[links]
        in_full = "Capacity (cars/h)"
        if self.flow_factor != 1:
            in_full = "Full capacity (cars/h)"
            columns["Simulated capacity (cars/h)"] = [number(value) for value in self.flow_factor * capacity]
        columns[in_full] = [number(value, ",.0f") for value in capacity]
        rows = list(zip(*columns.values(), strict=True))
        return Table(list(columns), rows, links=network.link_ids[links, None].tolist())

    def heat_maps(self) -> Section:
        """The paper's Figure 6: cars by link and time, with the due and the actual arrival at work."""
        count = len(self.network.link_ids)
        links = np.arange(count) if count <= _SMALL_NETWORK else self.worst[:_WORST_LINKS]
        rows = self._names(links)
        step = self.edges[1] - self.edges[0]
        values = {name: each.presence[1:, links].T / step for name, each in self.profiles.items()}
        top = max(each.max() for each in values.values()) or 1.0
        panels = [
            HeatMap(
                name, rows, self.edges, values[name], label="Cars on the link", top=top, marks=_deadline(day)
            )
            for name, day in self.days.items()
        ]
        which = "each link" if count <= _SMALL_NETWORK else f"the {len(links)} links with the most delay"
        text = f"The mean number of cars, moving or queueing, on {which}."
        return Section("heat", "Links through the day", text, panels)

    def timing(self) -> Section:
        """Departures, arrivals and trips under way, by time of day."""
        edges = time_edges(self.days.values(), 200)
        step = edges[1] - edges[0]
        # Add an empty step at either end, so that the curves start and end at 0.
        edges = np.concatenate([edges[:1][edges[:1] > 0] - step, edges, edges[-1:] + step])
        counts = {name: trip_counts(day, edges) for name, day in self.days.items()}
        middles = (edges[:-1] + edges[1:]) / 2
        per = f"per {step / 60:g} minutes" if step > 60 else "per minute"
        charts = {f"Departures {per}": middles, f"Arrivals {per}": middles, "Trips under way": edges[1:]}
        panels = [
            Lines(title, x, {name: each[i] for name, each in counts.items()}, clock=True)
            for i, (title, x) in enumerate(charts.items())
        ]
        peaks = [
            f"{each[2].max():,.0f} around {clock(edges[1 + each[2].argmax()])}{self._on(name)}"
            for name, each in counts.items()
            if each[2].any()
        ]
        text = f"The number of trips under way peaks at {in_words(peaks)}." if peaks else ""
        method = f"Trips by all modes. Those under way are counted every {step / 60:g} min."
        return Section("timing", "Departures and arrivals", text, panels, method)


def _deadline(day: Day) -> dict[str, float]:
    """When the last trip to work is due, and when the last of those that finish arrives."""
    work = day.work_trips
    if not len(work):
        return {}
    due = day.due[work]
    arrival = day.arrival[day.scenario.population.trips[1][work]]
    return {
        "Due at" if np.ptp(due) == 0 else "Last due at": due.max(),
        "Last arrival": np.fmax.reduce(arrival),
    }
