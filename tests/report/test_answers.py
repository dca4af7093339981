"""What the pages say in words."""

from dataclasses import replace

import numpy as np
import pytest

from kineplan import report, traffic
from kineplan.report.appraisal import with_margin
from kineplan.report.gains import gains
from kineplan.report.headlines import MEASURES
from kineplan.report.streets import gaining_streets
from kineplan.traffic import formats
from kineplan.traffic.model.attributes import STRING, Attributes
from kineplan.traffic.model.network import NetworkAttributes
from kineplan.traffic.records.transit_loads import transit_loads
from kineplan.traffic.whatif.outcomes import Estimate


def sections(result):
    return {section.name: section for section in report.page(result).sections if section.panels}


def named(town, streets):
    links = {link: Attributes([("name", STRING, name)]) for link, name in streets.items()}
    return replace(town, network=replace(town.network, attributes=NetworkAttributes(links=links)))


def test_a_diff_opens_with_the_change_its_cost_its_period_and_the_streets():
    town = named(traffic.synthtown(people=300), {"6": "High Street", "15": "High Street"})
    result = traffic.diff({"today": town, "works": traffic.edit(town, close="6")}, epochs=0, seeds=2)
    found = sections(result)
    first = found["answer"].text.split(". ")[0]
    assert first.startswith("Closing High Street (1 link) brings ")
    assert "hours of travel" in first and "car kilometres" in first
    assert "over the whole day, and traffic grows most on links " in first
    more, less = found["volumes"].panels[:2]
    assert [row[:2] for row in less.rows] == [["High Street", "−300"]]
    assert sorted(less.links[0]) == ["15", "6"]
    assert more.rows[0][1] == "+300" and "(off High Street)" in more.rows[0][0]
    assert "seeds" in found["answer"].method and "seeds" not in found["answer"].text


def test_the_answer_names_no_street_for_a_trifle():
    town = traffic.synthtown(people=300)
    result = traffic.diff({"today": town, "more": traffic.edit(town, demand=1.01)}, epochs=0, seeds=2)
    found = sections(result)
    assert found["volumes"].panels[0].rows[0][1] == "+3"
    assert "traffic grows" not in found["answer"].text


def test_a_change_within_its_margin_names_no_street():
    network = traffic.synthtown().network
    change = np.zeros(len(network.link_ids))
    change[[1, 10, 3]] = 100, 95, 50  # Link 11 follows link 2.
    (street,) = gaining_streets(network, change, np.full(len(change), 60), 5)
    assert (street.name, street.peak) == ("links 2 to 11", 1)


@pytest.mark.parametrize(
    ("margin", "text"),
    [(0.3, "6.8 ± 0.3"), (0.02, "6.81 ± 0.02"), (1e-9, "6.8"), (0, "6.8"), (np.nan, "6.8")],
)
def test_no_margin_reads_as_zero(margin, text):
    assert with_margin(MEASURES["mean_trip_min"], Estimate(6.812, margin)) == text


def test_the_answer_of_a_diff_names_the_mode_whose_share_changes_most():
    town = traffic.load("bustown")
    # One person in four has no car. Of the drivers, two in three stay at home.
    fewer_drivers = formats.select_persons(town, np.flatnonzero(np.arange(2000) % 4 < 2))
    result = traffic.diff({"all": town, "fewer": fewer_drivers}, epochs=0, seeds=2, progress=False)
    assert "The share of trips by car goes from 75.0% to 50.0%." in report.page(result).sections[0].text


def test_one_person_is_singular():
    day = traffic.simulate(traffic.synthtown(people=1))
    assert gains(day, day, change=np.array([-1.0])).text.startswith(
        "Of 1 person, 0 are better off and 1 is worse"
    )


def test_a_sample_is_named_and_its_capacities_are_those_simulated():
    city = traffic.grid(6, 400)
    day = traffic.simulate(replace(city, settings=replace(city.settings, flow_factor=0.02)))
    found = sections(day)
    assert "2% of their capacity, as for a sample" in found["answer"].text
    table = found["volumes"].panels[0]
    row = dict(zip(table.columns, table.rows[0], strict=True))
    capacity = city.network.capacity[city.network.link_index[row["Link"]]]
    assert float(row["Simulated capacity (cars/h)"]) == pytest.approx(0.02 * capacity, abs=0.05)
    whole = traffic.simulate(replace(city, settings=replace(city.settings, flow_factor=1)))
    assert "sample" not in sections(whole)["answer"].text


def test_a_false_alarm_is_shown_on_a_day_with_no_incident():
    day = traffic.simulate(traffic.synthtown(people=50))
    options = {"probe_share": 0.1, "compliance": 1}
    result = traffic.SteerResult(day, day, day, day, traffic.LinkWindows(), {14: 8 * 3600.0}, options)
    found = sections(result)
    assert found["answer"].text.startswith(
        "There was no incident. The controller raised 1 false alarm, on link 15 at 08:00."
    )
    assert found["incidents"].panels[0].rows == [["15", "False alarm", "–", "–", "–", "08:00"]]
    assert found["map"].panels[0].marked == {"False alarm": [14]}


def test_the_headline_of_track_has_its_intervals():
    town = traffic.synthtown(people=500)
    probes = traffic.sample_probes(traffic.simulate(town, jitter=5), 0.2)
    result = traffic.track(
        town, probes, probe_share=0.2, until=np.nanmin(town.plans.end_time) + 1200, progress=False
    )
    now = result.estimates[result.estimates["time"] == result.now]
    low, high = now[["vehicles_low", "vehicles_high"]].sum()
    assert low < high
    assert f"vehicles are on the road ({low} to {high})" in sections(result)["answer"].text


def test_transit_loads_agree_with_the_legs(shared):
    day = traffic.simulate(shared / "data/matsim/siouxfalls")
    loads = transit_loads(day)
    legs = day.legs
    rides = legs[legs["transit_line"].notna() & legs["vehicle_id"].notna()]  # Some wait in vain.
    timetable = day.scenario.timetable
    # Each ride is on board at every stop from its first up to its last.
    stops = 0
    finished = np.flatnonzero((day.transit.run >= 0) & ~np.isnan(day.leg_arrival))
    for leg in finished:
        route = day.transit.table.runs["route"][day.transit.run[leg]]
        halts = timetable.halt_stop[timetable.halts_first[route] : timetable.halts_first[route + 1]].tolist()
        ride = day.plans.legs.ride[leg]
        stops += halts.index(ride["egress_stop"]) - halts.index(ride["access_stop"])
    assert len(finished) == np.sum(day.transit.run >= 0)
    assert loads.riders.sum() == stops
    assert ((loads.riders >= 0) & (loads.riders <= loads.places)).all()
    found = sections(day)
    boardings = {row[0]: int(row[1].replace(",", "")) for row in found["transit"].panels[-1].rows}
    assert boardings == rides["transit_line"].value_counts().to_dict()
    assert found["transit"].text.startswith(f"Riders board {len(rides):,} times")
    assert found["modes"].text == "Of the trips, car has 78.1%, pt has 19.6% and walk has 2.2%."
