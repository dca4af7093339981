"""GMNS's missing values, centroids and times of day, on a street from w to e with a way round by n."""

import numpy as np
import pytest

from kineplan import InputError, traffic
from kineplan.traffic.formats import import_scenario, read_scenario, write_scenario

HOUR = 3600
LINK = (
    "link_id,from_node_id,to_node_id,directed,length,free_speed,capacity,lanes,allowed_uses,facility_type\n"
)
ROUND = "wn,w,n,false,500,36,900,1,,{0}\nne,n,e,false,500,36,900,1,,{0}\n"
NODE = "node_id,x_coord,y_coord,{}\nw,0,0,\ne,800,0,\nn,400,300,{}\n"
SLOW_STREET = LINK + "main,w,e,false,800,9,900,2,,\n"
TOD = "link_id,time_day,lanes,capacity,allowed_uses\n"


@pytest.fixture
def gmns(tmp_path):
    def make(options=None, **tables):
        usual = {
            "config": "long_length,speed\nm,kph\n",
            "link": LINK + "main,w,e,false,800,36,900,2,,\n" + ROUND.format(""),
            "node": NODE.format("zone_id", ""),
            "demand": "origin,destination,departure\nw,e,8:00\n",
        }
        for name, text in (usual | tables).items():
            (tmp_path / f"{name}.csv").write_text(text)
        return import_scenario(tmp_path, **(options or {}))

    return make


def routes(scenario):
    legs = scenario.plans.legs
    return [" ".join(scenario.network.link_ids[legs.route(leg)[1:-1]]) for leg in range(len(legs))]


def windows(scenario):
    link, start, end, value = scenario.capacity_factors
    return sorted(zip(scenario.network.link_ids[link], start / HOUR, end / HOUR, value, strict=True))


def test_nan_is_a_missing_value_in_every_optional_column(gmns):
    scenario = gmns(
        link=LINK + "main,w,e,NaN,NaN,36,NaN,NaN,NaN,NaN\n" + ROUND.format(""),
        config="long_length,short_length,speed,crs\nm,NaN,kph,NaN\n",
    )
    network = scenario.network
    assert routes(scenario) == ["main"]
    assert (network.length[0], network.capacity[0], network.crs) == (800, 1800, "")
    with pytest.raises(InputError, match="'NaN' is no zone"):
        gmns(node=NODE.format("zone_id", "NaN"), demand="o_zone_id,d_zone_id\nw,NaN\n")


def test_groups_of_uses_are_resolved(gmns):
    scenario = gmns(
        link=LINK + "main,w,e,true,800,36,900,2,motor,\n" + ROUND.format(""),
        use_group='use_group,uses\nmotor,"light, bus"\nlight,"SOV, motor"\n',
    )
    assert scenario.network.modes[0] == "bus,car"


@pytest.mark.parametrize(
    ("node", "facility", "options", "route"),
    [
        (("node_type", "Centroid"), "", {}, "main"),
        (("is_centroid", "1"), "", {}, "main"),
        (("zone_id", "n"), "centroid_connector", {}, "main"),
        (("zone_id", "n"), "", {"centroids": "zones"}, "main"),
        (("zone_id", "n"), "", {}, "wn ne"),
        (("node_type", "centroid"), "", {"centroids": "none"}, "wn ne"),
    ],
)
def test_no_trip_passes_through_a_centroid(gmns, node, facility, options, route):
    scenario = gmns(
        options,
        link=SLOW_STREET + ROUND.format(facility),
        node=NODE.format(*node),
        demand="origin,destination\nw,e\nw,n\nn,e\nn,n\n",
    )
    assert routes(scenario) == [route, "wn", "ne", ""]
    asks = [note for note in scenario.notes if note.startswith("1 trips pass through")]
    assert len(asks) == (route != "main" and not options)


def test_a_centroid_on_the_only_road_is_explained(gmns):
    with pytest.raises(InputError, match=r"(?s)line 2: the trip cannot drive.*--centroids none"):
        gmns(link=LINK + ROUND.format(""), node=NODE.format("node_type", "centroid"))


@pytest.mark.parametrize(
    ("row", "day", "expected"),
    [
        ("01111100_0700_0930,1,,", None, [(7, 9.5, 0.5)]),
        ("01111100_0700_0930,3,600,NaN", None, []),
        ("01111100_0700_0930,,450,auto", "Monday", [(7, 9.5, 0.5)]),
        ("01111100_0700_0930,,,bus", None, [(7, 9.5, 0)]),
        ("01111100_0700_0930,0,,", "sunday", []),
        ("00000001_0000_2400,0,,", "holiday", [(0, 24, 0)]),
        ("01111100_2200_0500,0,,", None, [(0, 5, 0), (22, 29, 0)]),
        ("01111100_2200_0500,0,,", "monday", [(22, 29, 0)]),
    ],
)
def test_link_tod_changes_both_ways_on_its_days(gmns, row, day, expected):
    scenario = gmns({"day": day}, link_tod=f"{TOD}main,{row}\n")
    assert windows(scenario) == [(link, *window) for link in ("main", "main_r") for window in expected]


def test_trips_go_round_a_closure_while_it_lasts(gmns, tmp_path):
    scenario = gmns(
        link_tod="link_id,timeday_id,lanes\nmain,peak,0\n",
        time_set_definitions="timeday_id,monday,tuesday,wednesday,thursday,Friday,saturday,sunday,holiday,"
        "start_time,end_time\npeak,1,1,1,1,1,0,0,0,07:00,09:00\n",
        demand="origin,destination,departure,arrival\nw,e,6:00,\nw,e,8:00,\ne,w,,8:00\nw,e,9:00,\n",
    )
    write_scenario(scenario, tmp_path / "out")
    exported = read_scenario(tmp_path / "out")
    assert windows(exported) == [("main", 7, 9, 0), ("main_r", 7, 9, 0)]
    assert routes(exported) == ["main", "wn ne", "ne_r wn_r", "main"]
    day = traffic.simulate(exported)
    np.testing.assert_array_equal(day.trip_seconds, [82, 103, 103, 82])
    assert day.times.arrival[5] == 8 * HOUR


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("side,11111111_0700_0900,0,,", "line 2: link_id 'side' is not in the table of links"),
        ("main,0700_0900,0,,", "line 2: time_day '0700_0900' is not understood"),
        (
            "main,11111111_0700_0900,1,,\nmain,11111111_0800_1000,3,,",
            "line 3: its time overlaps that of line 2",
        ),
        ("lane,11111111_0700_0900,,,auto", "line 2: link_id 'lane' is closed to cars"),
    ],
)
def test_faults_in_link_tod(gmns, rows, message):
    with pytest.raises(InputError, match=message):
        gmns(link=SLOW_STREET + "lane,w,e,true,800,36,900,1,bus,\n", link_tod=f"{TOD}{rows}\n")


def test_what_is_not_read_is_named(gmns):
    scenario = gmns(lane_tod="lane_id\n1\n", link_tod="link_id,time_day,toll\nmain,11111111_0700_0900,2\n")
    assert "lane_tod.csv is not read" in scenario.notes[0]
    assert "the column toll is not read" in scenario.notes[-1]
