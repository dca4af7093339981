"""Transit schedules, and the rides on them that plans name."""

from dataclasses import replace

import numpy as np
import pytest

from kineplan import InputError
from kineplan.traffic.base.arrays import objects
from kineplan.traffic.builtin import road_network
from kineplan.traffic.formats.matsim.config import Config
from kineplan.traffic.formats.matsim.network import read_network
from kineplan.traffic.formats.matsim.population import read_steps
from kineplan.traffic.formats.matsim.rides import with_rides
from kineplan.traffic.formats.matsim.timetable import read_router_settings, read_timetable
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.model.attributes import Attributes
from kineplan.traffic.model.plans import NO_RIDE, Legs
from kineplan.traffic.model.transit import RouterSettings
from kineplan.traffic.model.vehicles import Fleet, VehicleType

RING = replace(
    road_network(
        np.array([[0.0, 0], [100, 0], [50, 80]]),
        np.array([0, 1, 2]),
        np.array([1, 2, 0]),
        length=np.array([100.0, 200, 400]),
        freespeed=10,
        capacity=1000,
    ),
    link_ids=objects(["ab", "bc", "ca"]),
)
FLEET = Fleet((VehicleType("bus"),), {"bus": 0})
LINKS = '<link refId="ab"/><link refId="bc"/>\n<link refId="ca"/><link refId="ab"/>'
SCHEDULE = f"""<transitSchedule><transitStops>
<stopFacility id="B" x="100" y="0" linkRefId="ab" isBlocking="TRUE"/>
<stopFacility id="C" x="50" y="80" linkRefId="bc"/>
<stopFacility id="A" x="0" y="0" linkRefId="ca"/>
<stopFacility id="unused" x="9" y="9" linkRefId="cut off"/>
</transitStops><minimalTransferTimes>
<relation fromStop="B" toStop="C" transferTime="90.0"/>
</minimalTransferTimes><transitLine id="ring line">
<transitRoute id="r"><transportMode> bus </transportMode><routeProfile>
<stop refId="B" departureOffset="00:00:00" awaitDeparture="true"/>
<stop refId="C" arrivalOffset="00:01:00" departureOffset="00:01:30" allowAlighting="false"/>
<stop refId="A" departureOffset="00:03:00"/>
<stop refId="B" arrivalOffset="00:05:00" departureOffset="00:00:00"/>
</routeProfile><route>
{LINKS}
</route><departures>
<departure id="late" departureTime="25:00:00" vehicleRefId="bus"/>
<departure id="early" departureTime="-00:01:00"/>
</departures></transitRoute></transitLine></transitSchedule>"""
JSON = '{"transitRouteId":"r","transitLineId":"ring line","accessFacilityId":"C","egressFacilityId":"B"}'


@pytest.fixture
def read(tmp_path):
    def read(text=SCHEDULE, fleet=FLEET):
        problems = Problems()
        (tmp_path / "schedule.xml").write_text(text)
        timetable = read_timetable(tmp_path / "schedule.xml", RING, fleet, problems)
        problems.stop_if_any()
        return timetable

    return read


def test_a_schedule_is_read_whole(read):
    timetable = read()
    assert timetable.stop_link.tolist() == [0, 1, 2, -1]
    assert timetable.stop_blocks_lane.tolist() == [True, False, False, False]
    assert (*timetable.line_ids, *timetable.route_ids, *timetable.route_mode) == ("ring line", "r", "bus")
    assert timetable.links.tolist() == timetable.halt_stop.tolist() == [0, 1, 2, 0]
    np.testing.assert_array_equal(timetable.arrival_offset, [np.nan, 60, np.nan, 300])
    assert timetable.departure_offset.tolist() == [0, 90, 180, 0]
    assert timetable.awaits_departure.tolist() == [True, False, False, False]
    assert timetable.allows_alighting.tolist() == [True, False, True, True]
    assert timetable.departure_time.tolist() == [-60, 90_000]
    assert timetable.departure_ids.tolist() == ["early", "late"]
    assert timetable.departure_vehicle.tolist() == ["", "bus"]
    assert (*timetable.transfer_from, *timetable.transfer_to, *timetable.transfer_seconds) == (0, 1, 90)


def test_what_matsim_lets_pass_is_no_fault(read):
    assert read(SCHEDULE.replace(LINKS, '<link refId="ab bc ca ab"/>')).links.tolist() == [0, 1, 2, 0]
    assert not len(read(SCHEDULE.replace('toStop="C"', 'toStop="cut off"')).transfer_from)
    assert len(read(SCHEDULE.replace('RefId="bus"', 'RefId="tram"'), Fleet()).departure_time) == 2
    assert not len(read("<transitSchedule><transitStops></transitStops></transitSchedule>").stop_ids)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('<stop refId="A"', '<stop refId="Z"', "line 12: route 'r' of line 'ring line' .* unknown stop 'Z'"),
        ('<link refId="bc"', '<link refId="zz"', "line 15: .* unknown link 'zz'"),
        ('linkRefId="bc"', 'linkRefId="zz"', "line 3: stop 'C' names the unknown link 'zz'"),
        (' linkRefId="bc"', "", "line 3: stop 'C' is served, but lies on no link"),
        ('RefId="bus"', 'RefId="tram"', "line 18: departure 'late' .* unknown vehicle 'tram'"),
        (LINKS, f'{LINKS}<link refId="ca"/>', "line 16: .* jumps from link 'ab' to 'ca'"),
        ('id="unused"', 'id="A"', "line 5: stop 'A' is there twice"),
        ('"ca"/><link refId="ab"/>', '"ca"/>', "line 13: .* does not pass link 'ab' of stop 'B' after"),
        (LINKS, "", "line 9: .* has no links"),
        ("25:00:00", "noon", "line 18: .* departureTime='noon', which is no time"),
        (' departureTime="25:00:00"', "", "line 18: .* has no departureTime"),
        (' departureOffset="00:03:00"', "", "line 12: .* has no time at stop 'A'"),
        ("00:03:00", "00:01:10", "line 12: .* reaches stop 'A' at 70 s, before it leaves"),
        ("00:01:30", "00:00:30", "line 11: .* leaves stop 'C' at 30 s, before it arrives"),
        ('"90.0"', '"-90"', "line 7: .* negative transferTime"),
        ('id="early"', 'id="late"', "line 19: departure 'late' .* is there twice"),
        ('x="50"', 'x="5,0"', "line 3: stop 'C' has x='5,0'"),
        ('"TRUE"', '"maybe"', "line 2: .* Write true or false"),
    ],
)
def test_a_fault_names_its_line_and_cause(read, old, new, message):
    with pytest.raises(InputError, match=f"schedule.xml, {message}"):
        read(SCHEDULE.replace(old, new))


def test_faults_are_listed_together(read):
    with pytest.raises(InputError, match=r"^3 faults"):
        read(SCHEDULE.replace("25:00:00", "noon").replace('RefId="bus"', 'RefId="x"').replace(LINKS, ""))


def test_router_settings(tmp_path):
    given = {"searchRadius": "1500", "directWalkFactor": "Infinity", "extensionRadius": "-1"}
    params = "".join(f'<param name="{name}" value="{value}"/>' for name, value in given.items())
    (tmp_path / "config.xml").write_text(f'<config><module name="transitRouter">{params}</module></config>')
    problems = Problems()
    settings = read_router_settings(Config(tmp_path / "config.xml", problems)["transitRouter"])
    assert settings == RouterSettings(search_radius=1500, direct_walk_factor=np.inf)
    with pytest.raises(InputError, match="extensionRadius '-1' must be 0 or more"):
        problems.stop_if_any()


# Rides


def ride(timetable, text, start_link=1, seconds=np.nan):
    legs = Legs.of(
        np.array([0, 1, 1]),
        np.array([start_link]),
        np.array([0]),
        mode=[1],
        modes=("car", "pt"),
        seconds=[seconds],
        metres=[np.nan],
        route_attributes=objects([Attributes([("", "", text)])]),
    )
    problems = Problems()
    legs = with_rides(legs, timetable, RING, ("pt",), lambda leg: "ann", problems)
    problems.stop_if_any()
    return legs


@pytest.mark.parametrize("text", ["PT1===C===ring line===r===B", "PT1===C===ring line===r===B===more", JSON])
def test_a_ride_round_a_ring_ends_at_the_later_call(read, text):
    legs = ride(read(), text)
    assert (legs.ride.tolist(), legs.seconds[0], legs.metres[0]) == ([(0, 1, 0)], 210, 500)
    assert ride(read(), text, seconds=999).seconds[0] == 999


def test_a_route_with_no_text_is_left_to_be_routed(read):
    legs = ride(read(), "")
    assert legs.filled_in[0]
    assert legs.ride["route"][0] == NO_RIDE


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("PT1===C===nine===r===B", "unknown transit line 'nine'"),
        ("PT1===C===ring line===s===B", "unknown route 's' of line 'ring line'"),
        ("PT1===C===ring line===r===Z", "unknown stop 'Z'"),
        ("PT1===B===ring line===r===C", "takes nobody from stop 'B' to 'C'"),
        ("PT1===A===ring line===r===B", "on link 'bc', but boards at stop 'A' on link 'ca'"),
        ("PT1===C", "neither PT1"),
        ("[1]", "neither PT1"),
        (JSON.replace('"r"', "null"), "neither PT1"),
    ],
)
def test_a_ride_that_the_timetable_lacks_is_a_fault(read, text, message):
    with pytest.raises(InputError, match=f"ann .*{message}"):
        ride(read(), text)


@pytest.mark.parametrize(
    ("name", "plans", "departures", "rides"),
    [("siouxfalls", "matsim-result/plans.xml.gz", 2040, 7626), ("melun", "population.xml.gz", 1508, 2296)],
)
def test_rides_are_as_long_as_matsim_says(shared, name, plans, departures, rides):
    folder = shared / "data/matsim" / name
    problems = Problems()
    network = read_network(folder / "network.xml.gz", problems)
    timetable = read_timetable(next(folder.glob("transit*chedule*")), network, Fleet(), problems)
    steps = read_steps(folder / plans, network, ("car",), problems, "subpopulation", {})
    given = steps.divided()[1].legs
    blank = replace(given, metres=given.metres * np.nan)
    legs = with_rides(blank, timetable, network, ("pt",), steps.leg_place, problems)
    problems.stop_if_any()
    riding = legs.ride["route"] != NO_RIDE
    assert (len(timetable.departure_time), riding.sum()) == (departures, rides)
    np.testing.assert_allclose(legs.metres[riding], given.metres[riding], atol=1e-5)
