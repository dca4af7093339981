"""A schedule file with other departures, and its vehicles file with the vehicles that they need."""

from collections.abc import Iterator
from pathlib import Path

from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.matsim.copies import Copies
from kineplan.traffic.model.transit import Timetable


def with_departures(path: Path, as_read: Timetable, timetable: Timetable) -> Iterator[str]:
    """The text of the file that was read, with the departures of each route that has others now."""
    from lxml import etree

    tree = xmlfile.whole(path)
    number = {
        ids: route for route, ids in enumerate(zip(timetable.line_ids, timetable.route_ids, strict=True))
    }
    for element in tree.iter("{*}transitRoute"):
        route = number.get((element.getparent().get("id"), element.get("id")))
        if route is None or _departures(timetable, route) == _departures(as_read, route):
            continue
        parent = element.find("{*}departures")
        tag = parent.tag.removesuffix("s")
        parent.clear(keep_tail=True)
        for name, time, vehicle in _departures(timetable, route):
            values = {"id": name, "departureTime": xmlfile.clock(time), "vehicleRefId": vehicle}
            etree.SubElement(parent, tag, {key: value for key, value in values.items() if value}).tail = "\n"
    yield xmlfile.DECLARATION + etree.tostring(tree, encoding="unicode") + "\n"


def new_vehicles(as_read: Timetable, timetable: Timetable) -> Copies:
    """Each as a copy of a vehicle of its type that was read."""
    example = {kind: name for name, kind in as_read.fleet.vehicles.items()}
    copies: Copies = {}
    for name, kind in timetable.fleet.vehicles.items():
        if name not in as_read.fleet.vehicles:
            copies.setdefault(example[kind], []).append(name)
    return copies


def _departures(timetable: Timetable, route: int) -> list[tuple[str, float, str]]:
    own = slice(*timetable.departures_first[route : route + 2])
    columns = timetable.departure_ids, timetable.departure_time, timetable.departure_vehicle
    return list(zip(*(column[own].tolist() for column in columns), strict=True))
