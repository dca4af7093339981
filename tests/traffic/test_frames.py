import numpy as np
import pytest

from kineplan.traffic import frames
from kineplan.traffic.builtin import grid, synthtown
from kineplan.traffic.simulation.simulator import Simulation


def test_one_commuter():
    day = Simulation(synthtown(people=1)).finish()
    trips, persons, links = frames.trips(day), frames.persons(day), frames.links(day).set_index("link")
    assert trips["trip_id"].tolist() == ["1_1", "1_2"]
    assert trips["dep_time"].tolist() == [21600, 21600 + 900 + 8 * 3600]
    assert trips["trav_time"].tolist() == [900, 2340]
    assert trips["traveled_distance"].tolist() == [25000, 65000]
    assert trips["euclidean_distance"].tolist() == [20000, 20000]
    assert persons.iloc[0].tolist() == ["1", day.score[0], -15000, 0, "h"]
    assert links.loc["6", ["vol_car", "free_seconds", "mean_seconds"]].tolist() == [1, 360, 360]
    assert not links["delay_hours"].any()


def test_link_delays_add_up_to_the_trips():
    day = Simulation(grid(4, 300, capacity=60)).finish()
    network, plans = day.scenario.network, day.plans
    free = sum(np.sum(network.drive_seconds[plans.legs.route(leg)[1:]] + 1) for leg in range(len(plans.legs)))
    links = frames.links(day)
    assert links["delay_hours"].sum() == pytest.approx((day.trip_seconds.sum() - free) / 3600)
    assert links["vol_car"].sum() == len(plans.legs.route_links) - 900
    assert frames.trips(day, slice(4, 7))["trip_id"].tolist() == ["2_2", "2_3", "3_1"]
