import gzip
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from kineplan import InputError, report, traffic
from kineplan.traffic import formats

TOWN = traffic.synthtown(people=300)
FIRST = """<counts name="x" year="2005">
<count loc_id="15" cs_id="A"><volume h="7" val="500.5"/><volume h="8" val="-1"/></count>
<count loc_id="gone" cs_id="B"><volume h="1" val="3"/></count>
<count loc_id="15" cs_id="C"><volume h="7" val="1"/></count>
</counts>"""
SECOND = """<counts xmlns="http://www.matsim.org/files/dtd" year="2022">
<location refId="15" id="s1" name="A"><attributes><attribute name="a">1</attribute></attributes>
<measurements type="volumes" networkMode="car" interval="900"><value t="21600" val="12"/></measurements>
<measurements type="velocities" networkMode="car" interval="900"><value t="21600" val="50"/></measurements>
<measurements type="volumes" networkMode="truck" interval="900"><value t="21600" val="2"/></measurements>
</location>
<location id="6"><measurements type="volumes" mode="car" interval="86400"><value t="0" val="7"/>
</measurements></location></counts>"""


@pytest.fixture
def load(tmp_path):
    def load(text, name="counts.csv", **options):
        (tmp_path / name).write_text(text)
        return traffic.load(TOWN, counts=tmp_path / name, **options)

    return load


def rows(counts):
    columns = counts.link, counts.mode, counts.start / 3600, counts.end / 3600, counts.volume
    return sorted(zip(*(column.tolist() for column in columns), strict=True))


def test_version_one_counts_hours_from_one(load):
    town = load(FIRST, "counts.xml")
    assert rows(town.counts) == [("15", "", 6, 7, 500.5)]
    for words in "count as gaps", "second station", "lacks 1 of the counted links":
        assert words in " ".join(town.notes)


def test_version_two_has_modes_and_intervals(load):
    town = load(SECOND, "counts.xml")
    assert rows(town.counts) == [("15", "car", 6, 6.25, 12), ("6", "car", 0, 24, 7)]
    assert "not driven: truck" in town.notes[0]


def test_a_table_as_people_save_it(load):
    town = load("Loops, Monday\n\nLink;Time;Volume\n15;8:15;2,5\n15;8:00;4\n6;09:00;\n6;8:30;0\n15;08:00;4\n")
    assert rows(town.counts) == [("15", "", 8, 8.25, 4), ("15", "", 8.25, 8.5, 2.5), ("6", "", 8.5, 8.75, 0)]
    assert rows(load("link,start,end,count,mode\n6,22:00,00:00,9,Car\n").counts) == [("6", "car", 22, 24, 9)]
    assert "counts as an hour's" in load("link,time,volume\n6,07:00,9\n").notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("link,time,volume\n99,07:00,1", "line 2: link '99' is not in the network"),
        ("link,time,volume\n6,07:00,-1", "line 2: volume '-1' must be at least 0"),
        ("link,time,volume\n6,7,1\n6,8,1", "could be hours or seconds"),
        ("link,time,volume\n6,07:00,1\n6,07:00,2", "line 3: time '07:00' is within another count"),
        ("link,time,volume\n6,07:00,1\n6,17:00,2", "over an hour apart. Add a column end"),
        ("link,time,end,volume\n6,07:00,06:00,1", "is not after the start"),
        ("link,time,volume\n6,07:00,", "no volume"),
        ("link,time,volume,mode\n6,07:00,4,bus", "No count is left"),
        (FIRST.replace('h="7" val="500.5"', 'h="0" val="5"'), "line 2: the count has no time"),
        (FIRST.replace("500.5", "many"), "line 2: val 'many' is no number"),
        ("<network/>", "where <counts> is expected"),
    ],
)
def test_faults_are_named(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text, "counts.xml" if text.startswith("<") else "counts.csv")


def test_simulated_volumes_are_the_events_that_leave_a_link(tmp_path):
    city = traffic.grid(3, 400, capacity=100)
    random = np.random.default_rng(0)
    start = 7 * 3600 + random.integers(0, 4000, 24)
    table = pd.DataFrame({"link": city.network.link_ids, "start": start, "end": start + 1800, "volume": 80})
    day = traffic.simulate(traffic.load(city, counts=table, count_scale=4), jitter=5)
    formats.write_events(day, path := tmp_path / "events.xml")
    left = pd.read_xml(path, dtype={"link": str}).query("type == 'left link'")
    fit = day.count_fit.table
    for link, start, end, simulated, geh in fit[["link", "start", "end", "simulated", "geh"]].to_numpy():
        assert (
            simulated == 4 * ((left["link"] == link) & (left["time"] >= start) & (left["time"] < end)).sum()
        )
        assert geh == pytest.approx(np.sqrt(2 * (2 * simulated - 160) ** 2 / (2 * simulated + 160)))
    assert fit["simulated"].sum() > 500
    assert "Counts through the day" in report.page(day).html()
    assert {"counts", "count_profiles", "count_map"} < set(report.page(day).figures())


def test_the_scale_is_that_of_the_sample(load):
    text = "link,time,volume\n15,06:00,700\n"
    fit = traffic.simulate(load(text)).count_fit
    assert fit.simulated[0] == pytest.approx(300 / 0.41) and not fit.scale_advice
    assert "--count-scale 2.33 " in traffic.simulate(load(text, count_scale=100)).count_fit.scale_advice
    with pytest.raises(InputError, match="must be above 0"):
        load(text, count_scale=0)


@pytest.mark.parametrize("text", [FIRST, SECOND])
def test_a_written_scenario_keeps_its_counts(load, tmp_path, text):
    town = load(text, "given.xml", count_scale=1)
    formats.write_scenario(town, tmp_path / "first")
    again = traffic.load(tmp_path / "first")
    formats.write_scenario(traffic.edit(again, close=["2"]), tmp_path / "edited")
    formats.write_scenario(replace(again, counts=again.counts.only([0])), tmp_path / "fewer")
    assert rows(traffic.load(tmp_path / "edited").counts) == rows(town.counts) and again.counts.scale == 1
    assert len(traffic.load(tmp_path / "fewer").counts) == len([*tmp_path.glob("fewer/*counts*")]) == 1
    (tmp_path / "first/counts.xml.gz").write_bytes(gzip.compress(b"<counts>"))
    broken = traffic.load(tmp_path / "first")
    assert broken.counts is None and "broken XML" in " ".join(broken.notes)


@pytest.mark.parametrize("command", [["simulate"], ["run", "--iterations", 2]])
def test_the_commands_compare(cli, tmp_path, command):
    (file := tmp_path / "counts.csv").write_text("link,time,volume\n1,06:00,2000\n1,07:00,50\n")
    done = cli(*command, "--counts", file, "--count-scale", 1, "--out", out := tmp_path / "out")
    assert done.status == 0, done.err
    assert "GEH is under 5 for" in done.out
    assert pd.read_csv(out / "counts_compared.csv")["start"].tolist() == ["06:00:00", "07:00:00"]
    assert pd.read_csv(out / "counts_by_station.csv")["counted"].tolist() == [2050]
    assert json.loads((out / "summary.json").read_text())["counts"]["stations"] == 1
    assert "Against the counts" in (out / "report.html").read_text()


def test_zurichs_real_counts(shared):
    folder = shared / "data/matsim/zurich"
    counts = formats.read_counts(folder / "counts.xml.gz", TOWN.network)
    assert (counts.link[0], counts.station[0], counts.start[1], counts.volume[1]) == (
        "111780",
        "ASTRA001",
        3600,
        4.62,
    )
    assert len(counts) == 24 * len(set(counts.link)) > 24 * 550
