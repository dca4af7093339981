import numpy as np
import pandas as pd
import pytest

from kineplan import InputError
from kineplan.traffic import formats
from kineplan.traffic.formats.matsim.windows import link_windows

TOLLS = """<roadpricing type="link" name="x"><links>
<link id="ab"><cost start_time="7:00" end_time="8:00" amount="2"/><cost start_time="7:30" amount="3"/></link>
<link id="cd"/>
</links><cost end_time="6:00" amount="0.5"/></roadpricing>"""
CHANGE = (
    '<networkChangeEvent startTime="{}"><link refId="bc"/><{} type="{}" value="{}"/></networkChangeEvent>'
)


def rows(windows):
    return list(zip(*windows, strict=True))


def test_the_first_cost_holds_and_links_without_their_own_share_the_schemes(town):
    town.write("tolls", TOLLS).set("roadpricing", tollLinksFile="tolls.xml")
    assert rows(town.read().tolls) == [
        (0, 25200, 27000, 2),
        (0, 27000, 28800, 2),
        (0, 28800, np.inf, 3),
        (2, 0, 21600, 0.5),
    ]
    assert town.edit("tolls", '"link"', '"distance"').read().tolls.value[-1] == 750


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"cd"', '"zz"', "line 3: the link 'zz' is not in the network"),
        ('"0.5"', '"0,5"', "line 4: amount='0,5'"),
        ('"8:00"', '"6:00"', "line 2: it ends before it starts"),
        ('"link"', '"zone"', "the type 'zone' is unknown"),
    ],
)
def test_faults_in_tolls(town, old, new, message):
    with pytest.raises(InputError, match=message):
        formats.read_tolls(
            town.write("tolls", TOLLS.replace(old, new)).folder / "tolls.xml", town.read().network
        )


def test_overlapping_tolls_are_written_as_their_sum(town, tmp_path):
    network = town.read().network
    formats.write_tolls(link_windows([(1, 0, 600, 1), (1, 300, 900, 2)]), network, tmp_path / "t.xml")
    assert rows(formats.read_tolls(tmp_path / "t.xml", network)) == [
        (1, 0, 300, 1),
        (1, 300, 600, 3),
        (1, 600, 900, 2),
    ]


def test_change_events_build_on_each_other(town):
    changes = [("9:00", "offset", 0.375), ("7:00", "absolute", 0.25), ("8:00", "scaleFactor", 0.5)]
    text = "".join(CHANGE.format(time, "flowCapacity", *change) for time, *change in changes)
    town.write("changes", f"<networkChangeEvents>{text}</networkChangeEvents>")
    assert rows(town.set("network", inputChangeEventsFile="changes.xml").read().capacity_factors) == []
    scenario = town.set("network", timeVariantNetwork="true").read()
    assert rows(scenario.capacity_factors) == [(1, 25200, 28800, 0.5), (1, 28800, 32400, 0.25)]
    assert len(town.edit("changes", "flowCapacity", "freespeed").read().speed_changes.link) == 3
    with pytest.raises(InputError, match="freespeed"):
        formats.read_incidents(town.folder / "changes.xml", scenario.network)


def test_incidents_from_a_spreadsheet(town, tmp_path):
    (tmp_path / "i.csv").write_text("Works\nLink;Start;End;Capacity factor\nbc;7:30;8:00;0,5\n\ncd;1 pm;;0\n")
    windows = formats.read_incidents(tmp_path / "i.csv", town.read().network)
    assert rows(windows) == [(1, 27000, 28800, 0.5), (2, 46800, np.inf, 0)]


def test_all_faults_in_incidents_are_listed(town):
    table = pd.DataFrame({"link": ["zz"], "start": "9:00", "end": "8:00", "capacity_factor": 50})
    with pytest.raises(InputError, match=r"(?s)3 faults.*'zz' is not in.*not after the start.*over 10"):
        formats.read_incidents(table, town.read().network)
