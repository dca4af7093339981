import json

import numpy as np
import pandas as pd
import pytest

from kineplan import InputError, report, traffic
from kineplan.traffic import formats
from kineplan.traffic.tracking.ensemble import Ensemble

NETWORK = traffic.synthtown(people=1).network


@pytest.fixture
def read(tmp_path):
    def read(text, name="probes.csv", **options):
        (tmp_path / name).write_text(text)
        return formats.read_probes(tmp_path / name, NETWORK, **options)

    return read


def known(probes):
    return {time: {i + 1: n for i, n in enumerate(counts) if n >= 0} for time, counts in probes}


def test_rows_come_in_any_order_with_gaps(read):
    probes = read("Monday\n\nTime;Link;Count;Share\n11:00;2;0;0,2\n8:00;3;4;\n08:00:00;2;\n\n28800;3;4;0,2\n")
    assert known(probes) == {28800: {3: 4}, 39600: {2: 0}}
    assert probes.share == 0.2 and not probes.notes


def test_what_a_missing_row_means(read):
    text = "time,link,count\n08:00,2,1\n08:01,3,2\n"
    assert known(read(text)) == {28800: {2: 1, 3: 0}, 28860: {2: 0, 3: 2}}
    assert "--absent unknown" in read(text).notes[0]
    assert known(read(text, absent="unknown")) == {28800: {2: 1}, 28860: {3: 2}}
    assert len(known(read(text, absent="zero"))[28800]) == 23
    assert np.isnan(read(text, absent="zero").at(30000)).all()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("08:01,99,1", "link '99' is not in the network"),
        ("08:01,2,-1", "count '-1' must be at least 0"),
        ("soon,2,1", "time 'soon' is no time"),
        ("08:01,2,1.5", "count '1.5' is not a whole number"),
        ("08:00,2,5", "count '5' differs from an earlier count"),
        ("1700000000,2,5", "time '1700000000' is after the limit"),
    ],
)
def test_a_bad_row_is_named_by_its_line(read, row, message):
    with pytest.raises(InputError, match=f"probes.csv, line 3: {message}"):
        read(f"time,link,count\n08:00,2,1\n{row}\n")


def test_a_table_without_counts_is_refused(read):
    with pytest.raises(InputError, match="no count"):
        read("time,link,count\n")


def test_events_give_the_counts_of_their_day(tmp_path):
    day = traffic.simulate(traffic.grid(4, 300, capacity=150), jitter=5)
    formats.write_events(day, path := tmp_path / "events.xml.gz")
    everyone, some = (formats.read_probes(path, day.scenario.network, share=share) for share in (1, 0.3))
    ensemble = Ensemble([day])
    assert all((counts == ensemble.occupancy(time).vehicles).all() for time, counts in everyone)
    assert some.count.sum() / everyone.count.sum() == pytest.approx(0.3, abs=0.1)


def test_events_count_cars_by_their_drivers(read):
    events = [
        (30, "departure", 'person="ann" link="1" legMode="car"'),
        (30, "departure", 'person="bob" link="1" legMode="walk"'),
        (31, "vehicle enters traffic", 'person="ann" vehicle="v7" link="1" networkMode="car"'),
        (70, "entered link", 'vehicle="v7" link="2"'),
        (75, "entered link", 'vehicle="bus" link="2"'),
        (190, "vehicle leaves traffic", 'person="ann" vehicle="v7" link="2" networkMode="car"'),
    ]
    text = "\n".join(
        ["<events>", *(f'<event time="{t}" type="{k}" {rest}/>' for t, k, rest in events), "</events>"]
    )
    probes = read(text, "events.xml", share=1)
    assert (probes.time.tolist(), probes.link.tolist(), probes.count.tolist()) == (
        [60, 120, 180],
        [0, 1, 1],
        [1] * 3,
    )
    with pytest.raises(InputError, match="line 5: link 'x' is not in the network"):
        read(text.replace('link="2"', 'link="x"'), "events.xml")


def test_the_command_finds_an_incident_in_events(cli, tmp_path):
    town = traffic.load("grid-3-900")
    out = tmp_path / "out"
    link = town.network.link_ids[np.bincount(town.plans.legs.route_links).argmax()]
    closure = pd.DataFrame({"link": [link], "start": "07:10", "end": "09:00", "capacity_factor": 0})
    day = traffic.simulate(
        town.with_incidents(formats.read_incidents(closure, town.network)), jitter=5, seed=5
    )
    formats.write_events(day, events := tmp_path / "events.xml")
    done = cli(
        "track",
        "grid-3-900",
        "--probes",
        events,
        "--probe-share",
        0.3,
        "--until",
        "8:02",
        "--rates",
        "--out",
        out,
    )
    assert done.status == 0, done.err
    found = formats.read_incidents(out / "output_incidents.csv", town.network)
    assert link in town.network.link_ids[found.link[np.isinf(found.end) & (found.value < 0.15)]]
    estimate = pd.read_csv(out / "estimate.csv.gz")
    forecast = pd.read_csv(out / "forecast.csv")
    assert estimate["time"].unique()[-2:].tolist() == ["08:00:00", "08:02:00"]
    assert forecast["time"].iloc[[0, -1]].tolist() == ["08:07:00", "09:02:00"]
    assert (estimate["probes"] <= estimate["vehicles_low"]).all()
    assert json.loads((out / "summary.json").read_text())["now"]["reduced_links"] >= 1
    assert pd.read_csv(out / "rates.csv.gz").columns.tolist() == ["time", "from", "to", "rate"]
    assert "Capacity left" in (out / "report.html").read_text()


def test_the_command_refuses_before_it_writes(cli, tmp_path):
    (few := tmp_path / "few.csv").write_text("time,link,count\n06:10,6,3\n")
    clash = tmp_path / "forecast.csv"
    for options, message in [
        ((few,), "Give --probe-share"),
        ((few, "--probe-share", 10), "0.1 for 10%"),
        ((few, "--until", "noon"), "is no time"),
        ((few, "--until", 9), "--until '9' could be hours or seconds"),
        ((few, "--until", 480), "--until '480' could be minutes or seconds"),
        ((few, "--until", 900), "--until '900' could be hours and minutes or seconds"),
        ((clash, "--probe-share", 0.1), "is an input"),
    ]:
        options[0].write_text(few.read_text())
        done = cli("track", "--out", tmp_path, "--probes", *options)
        assert done.status == 2 and message in done.err
    assert sorted(tmp_path.iterdir()) == [few, clash]


def test_the_command_takes_the_volumes_of_a_real_city(cli, tmp_path):
    """Ten real cars stand for a simulated one, and 30% more travel than the plans say."""
    town = traffic.load("grid-3-600")
    day = traffic.simulate(formats.select_persons(town, np.arange(780) % 600), jitter=5, seed=5)
    passages = pd.DataFrame(day.passages.table()).query("~is_last and left < 8.5 * 3600")
    rows = passages.groupby(["link", passages["left"] // 900 * 900]).size().unstack(fill_value=0).stack()
    rows = (10 * rows).rename_axis(["link", "time"]).reset_index(name="volume")
    rows.assign(link=town.network.link_ids[rows["link"]]).to_csv(file := tmp_path / "loops.csv", index=False)
    done = cli("track", "grid-3-600", "--volumes", file, "--count-scale", 10, "--out", tmp_path / "out")
    assert done.status == 0, done.err
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["conditions"]["demand"] == pytest.approx(1.3, abs=0.08)
    assert (summary["probe_share"], summary["detectors"], summary["incidents"]) == (None, 24, 0)
    assert "as detectors tell it" in (tmp_path / "out/report.html").read_text()
    assert "Give --probes, --volumes or both" in cli("track", "--out", tmp_path / "none").err


def test_a_record_of_empty_roads_has_a_page():
    result = traffic.track(
        "synthtown", pd.DataFrame({"time": ["01:00"], "link": 2, "count": 0}), probe_share=0.1
    )
    assert result.summary["in_an_hour"]["vehicles"] == 0
    assert "Incidents found" in report.page(result).html()
