"""Schedule and vehicles files: whole for a timetable that code made, or else as read with new departures."""

from collections.abc import Iterator
from dataclasses import fields
from math import isfinite
from pathlib import Path

import numpy as np

from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.matsim.attributes import as_xml
from kineplan.traffic.formats.matsim.copies import Copies
from kineplan.traffic.formats.matsim.schemas import schema_attributes
from kineplan.traffic.formats.matsim.settings import time_parameter
from kineplan.traffic.formats.xmlfile import escape
from kineplan.traffic.model.attributes import Attributes
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.transit import Timetable
from kineplan.traffic.model.vehicles import Fleet, VehicleType

_OF_DEPARTURES = ("departures_first", "departure_ids", "departure_time", "departure_vehicle", "fleet")
"""The fields of a timetable that change with its departures."""
_DOUBLE = "java.lang.Double"
_DOOR_MODE = "org.matsim.vehicles.VehicleType$DoorOperationMode"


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
        yield _tag(
            "stop",
            refId=timetable.stop_ids[timetable.halt_stop[halt]],
            arrivalOffset=time_parameter(timetable.arrival_offset[halt]),
            departureOffset=time_parameter(timetable.departure_offset[halt]),
            awaitDeparture=_flag(timetable.awaits_departure[halt]),
            allowBoarding="" if timetable.allows_boarding[halt] else "false",
            allowAlighting="" if timetable.allows_alighting[halt] else "false",
        )
    yield "</routeProfile>\n<route>\n"
    for link in timetable.links[slice(*timetable.links_first[route : route + 2])]:
        yield _tag("link", refId=network.link_ids[link])
    yield "</route>\n<departures>\n"
    for name, time, vehicle in _departures(timetable, route):
        yield _tag("departure", id=name, departureTime=time_parameter(time), vehicleRefId=vehicle)
    yield "</departures>\n</transitRoute>\n"


def fleet_xml(fleet: Fleet) -> Iterator[str]:
    """The vehicles file in version 1, which every MATSim reads. A flow efficiency needs version 2."""
    version = 1 if all(kind.flow_efficiency == 1 for kind in fleet.types) else 2
    yield xmlfile.DECLARATION
    yield f"<vehicleDefinitions {schema_attributes(f'vehicleDefinitions_v{version}.0')}>\n"
    for kind in fleet.types:
        yield f'<vehicleType id="{escape(kind.name)}">\n'
        yield from _type_in_version_1(kind) if version == 1 else _type_in_version_2(kind)
        yield "</vehicleType>\n"
    for name, number in fleet.vehicles.items():
        yield _tag("vehicle", id=name, type=fleet.types[number].name)
    yield "</vehicleDefinitions>\n"


def _type_in_version_1(kind: VehicleType) -> Iterator[str]:
    yield f"<capacity>\n{_tag('seats', persons=kind.places)}{_tag('standingRoom', persons=0)}</capacity>\n"
    yield _top_speed(kind)
    yield _tag("accessTime", secondsPerPerson=kind.boarding_seconds)
    yield _tag("egressTime", secondsPerPerson=kind.alighting_seconds)
    yield _tag("doorOperation", mode=_door_mode(kind))
    yield _tag("passengerCarEquivalents", pce=kind.car_units)


def _type_in_version_2(kind: VehicleType) -> Iterator[str]:
    at_stops = [
        ("accessTimeInSecondsPerPerson", _DOUBLE, str(kind.boarding_seconds)),
        ("doorOperationMode", _DOOR_MODE, _door_mode(kind)),
        ("egressTimeInSecondsPerPerson", _DOUBLE, str(kind.alighting_seconds)),
    ]
    yield as_xml(Attributes(at_stops))[1] + "\n"
    yield _tag("capacity", seats=kind.places, standingRoomInPersons=0)
    yield _top_speed(kind)
    yield _tag("passengerCarEquivalents", pce=kind.car_units)
    yield _tag("flowEfficiencyFactor", factor=kind.flow_efficiency)


def _top_speed(kind: VehicleType) -> str:
    return _tag("maximumVelocity", meterPerSecond=kind.top_speed) if isfinite(kind.top_speed) else ""


def _door_mode(kind: VehicleType) -> str:
    return "parallel" if kind.parallel_doors else "serial"


def _tag(name: str, **values: object) -> str:
    """An empty element, with those of `values` that are not empty or None."""
    attributes = "".join(
        f' {key}="{escape(str(value))}"' for key, value in values.items() if value not in ("", None)
    )
    return f"<{name}{attributes}/>\n"


def _flag(value: bool) -> str:
    return "true" if value else "false"


def only_departures_differ(as_read: Timetable, timetable: Timetable) -> bool:
    """Whether `with_departures` and `new_vehicles` can make the files that were read say all of it."""
    names = [field.name for field in fields(Timetable) if field.name not in _OF_DEPARTURES]
    columns = [(getattr(as_read, name), getattr(timetable, name)) for name in names]
    old = as_read.fleet
    new = timetable.fleet
    return (
        all(np.array_equal(a, b, equal_nan=a.dtype == float) for a, b in columns)
        and new.types == old.types
        and new.vehicles.items() >= old.vehicles.items()
        and set(new.vehicles.values()) == set(old.vehicles.values())
    )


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
            values = {"id": name, "departureTime": time_parameter(time), "vehicleRefId": vehicle}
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
