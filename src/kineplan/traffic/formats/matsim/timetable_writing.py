"""Schedule and vehicles files: whole for a timetable that code made, or else as read with new departures."""

from collections.abc import Iterator
from math import isfinite
from pathlib import Path

from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.matsim.copies import Copies
from kineplan.traffic.formats.xmlfile import escape
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.transit import Timetable
from kineplan.traffic.model.vehicles import Fleet

_NAMESPACE = "http://www.matsim.org/files/dtd"


def schedule_xml(timetable: Timetable, network: Network) -> Iterator[str]:
    yield xmlfile.DECLARATION + xmlfile.doctype("transitSchedule", "transitSchedule_v2")
    yield "<transitSchedule>\n<transitStops>\n"
    for stop, link in enumerate(timetable.stop_link):
        yield _tag(
            "stopFacility",
            id=timetable.stop_ids[stop],
            x=timetable.stop_x[stop],
            y=timetable.stop_y[stop],
            linkRefId=network.link_ids[link] if link >= 0 else "",
            isBlocking=_flag(timetable.stop_blocks_lane[stop]),
        )
    yield "</transitStops>\n<minimalTransferTimes>\n"
    stops = timetable.stop_ids
    for transfer, seconds in enumerate(timetable.transfer_seconds):
        ends = stops[timetable.transfer_from[transfer]], stops[timetable.transfer_to[transfer]]
        yield _tag("relation", fromStop=ends[0], toStop=ends[1], transferTime=seconds)
    yield "</minimalTransferTimes>\n"
    for line in dict.fromkeys(timetable.line_ids):
        yield f'<transitLine id="{escape(line)}">\n'
        for route in (timetable.line_ids == line).nonzero()[0]:
            yield from _route_xml(timetable, network, route)
        yield "</transitLine>\n"
    yield "</transitSchedule>\n"


def _route_xml(timetable: Timetable, network: Network, route: int) -> Iterator[str]:
    yield f'<transitRoute id="{escape(timetable.route_ids[route])}">\n'
    yield f"<transportMode>{escape(timetable.route_mode[route])}</transportMode>\n<routeProfile>\n"
    for halt in range(*timetable.halts_first[route : route + 2]):
        times = timetable.arrival_offset[halt], timetable.departure_offset[halt]
        arrival, departure = (xmlfile.clock(time) if isfinite(time) else "" for time in times)
        yield _tag(
            "stop",
            refId=timetable.stop_ids[timetable.halt_stop[halt]],
            arrivalOffset=arrival,
            departureOffset=departure,
            awaitDeparture=_flag(timetable.awaits_departure[halt]),
            allowBoarding="" if timetable.allows_boarding[halt] else "false",
            allowAlighting="" if timetable.allows_alighting[halt] else "false",
        )
    yield "</routeProfile>\n<route>\n"
    for link in timetable.links[slice(*timetable.links_first[route : route + 2])]:
        yield _tag("link", refId=network.link_ids[link])
    yield "</route>\n<departures>\n"
    for name, time, vehicle in _departures(timetable, route):
        yield _tag("departure", id=name, departureTime=xmlfile.clock(time), vehicleRefId=vehicle)
    yield "</departures>\n</transitRoute>\n"


def fleet_xml(fleet: Fleet) -> Iterator[str]:
    """Version 1 of the vehicles file, which every version of MATSim reads."""
    yield xmlfile.DECLARATION
    yield f'<vehicleDefinitions xmlns="{_NAMESPACE}" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" '
    yield f'xsi:schemaLocation="{_NAMESPACE} {_NAMESPACE}/vehicleDefinitions_v1.0.xsd">\n'
    for kind in fleet.types:
        yield f'<vehicleType id="{escape(kind.name)}">\n<capacity>\n'
        yield _tag("seats", persons=kind.places) + _tag("standingRoom", persons=0) + "</capacity>\n"
        if isfinite(kind.top_speed):
            yield _tag("maximumVelocity", meterPerSecond=kind.top_speed)
        yield _tag("accessTime", secondsPerPerson=kind.boarding_seconds)
        yield _tag("egressTime", secondsPerPerson=kind.alighting_seconds)
        yield _tag("doorOperation", mode="parallel" if kind.parallel_doors else "serial")
        yield _tag("passengerCarEquivalents", pce=kind.car_units) + "</vehicleType>\n"
    for name, number in fleet.vehicles.items():
        yield _tag("vehicle", id=name, type=fleet.types[number].name)
    yield "</vehicleDefinitions>\n"


def _tag(name: str, **values: object) -> str:
    """An empty element, with those of `values` that are not empty."""
    attributes = "".join(f' {key}="{escape(str(value))}"' for key, value in values.items() if value != "")
    return f"<{name}{attributes}/>\n"


def _flag(value: bool) -> str:
    return "true" if value else "false"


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
