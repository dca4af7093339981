"""The queue model against hand-computed traffic, and against a second-by-second reading of MATSim's rules."""

from collections import deque
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kineplan import InputError
from kineplan.traffic import LinkWindows, Simulation, grid, simulate, synthtown
from kineplan.traffic.builtin import HOME, WORK, daily_tours, road_network
from kineplan.traffic.model.parameters import Settings

WIDE = 36000


def arrivals(day):
    return np.sort(day.arrival[1::2])


def window(link, start, end, value):
    return LinkWindows(np.array([link], np.int32), *np.array([[start], [end], [value]], float))


def test_a_free_link_takes_its_whole_seconds_and_one_more(street):
    day = simulate(street([100], [WIDE] * 4, length=[500, 109, 100, 55]))
    assert day.left.tolist() == [101, 112, 123, 128]


@pytest.mark.parametrize("capacity", [100, 1000, 3600, 9000])
def test_a_bottleneck_lets_out_its_capacity(street, capacity):
    times = arrivals(simulate(street([0] * 301, [WIDE, capacity, WIDE], length=5000)))
    assert times[-1] - times[0] == pytest.approx(300 * 3600 / capacity, abs=1, rel=0.2 * (capacity > 3600))


def test_a_full_link_holds_cars_back_until_the_stuck_time(street):
    city = street([0] * 6, [WIDE, 10, WIDE], length=15, stuck_seconds=1e6)
    patient, pushy = simulate(city), simulate(replace(city, settings=Settings()))
    assert np.sort(patient.left[::3]).tolist() == pytest.approx([1, 1, 3, 362, 722, 1082], abs=1)
    assert np.sort(pushy.left[::3]).tolist() == [1, 1, 3, 14, 25, 36]
    assert (patient.forced_moves, pushy.forced_moves) == (0, 3)


def test_removed_cars_are_unfinished_and_pay_for_it(street):
    day = simulate(street([7 * 3600] * 6, [WIDE, 10, WIDE], length=15, remove_stuck=True))
    removed = ~np.isnan(day.stuck)
    assert removed.sum() == day.unfinished_trips == 3
    assert day.score[removed] == pytest.approx(72 * (1 + np.log(7 / 12)) - 432)


def test_a_link_too_short_for_a_car_holds_one(street):
    day = simulate(street([0, 100], [WIDE, 100, WIDE], length=0.5, storage_factor=0.01, stuck_seconds=1e9))
    assert day.unfinished_trips == 0


def test_a_ring_of_full_links_is_cleared_by_the_stuck_time():
    ring = road_network(np.eye(4, 2), range(4), [1, 2, 3, 0], length=7, freespeed=7, capacity=3600)
    links = np.tile([[0, 3], [1, 0], [2, 1], [3, 2]], (10, 1))
    city = daily_tours("ring", ring, {"h": HOME, "w": WORK}, ("h", "w"), links=links, end_time=[0, np.nan])
    assert simulate(city).unfinished_trips == 0 < simulate(city).forced_moves
    assert simulate(replace(city, settings=Settings(stuck_seconds=1e9, end_time=9000))).unfinished_trips > 0


def test_a_merge_favours_links_by_their_capacity():
    network = road_network(
        np.eye(4, 2), [0, 1, 2], [2, 2, 3], length=7, freespeed=1, capacity=[3e4, 1e4, 100]
    )
    links = np.array([[0, 2], [1, 2]])
    city = daily_tours(
        "merge", network, {"h": HOME, "w": WORK}, ("h", "w"), links=links, end_time=[0, np.nan]
    )
    wins = [np.diff(simulate(city, seed=seed).trip_seconds)[0] > 0 for seed in range(400)]
    assert np.mean(wins) == pytest.approx(0.75, abs=0.07)


def test_the_day_ends_at_its_end_time(street):
    day = simulate(street([90, 500, 2000], [WIDE] * 3, length=1000, end_time=600))
    assert np.isnan(day.trip_seconds).tolist() == [False, True, True]
    assert np.nan_to_num(day.stuck).tolist() == [0, 600, 600]


def test_a_closed_link_opens_again(street):
    city = replace(street([0, 200], [WIDE] * 3), capacity_factors=window(1, 100, 9000, 0))
    assert arrivals(simulate(city)).tolist() == [22, 9011]


def test_a_reduced_capacity_holds_only_in_its_window(street):
    city = replace(
        street([0] * 900, [WIDE, 1800, WIDE], length=9000), capacity_factors=window(1, 1200, 1800, 0.25)
    )
    counts = np.histogram(simulate(city).left[1::3], [1000, 1200, 1800, 2000])[0]
    assert counts == pytest.approx([100, 75, 100], abs=1)


def test_a_toll_is_paid_on_entering_in_its_window(street):
    city = street([0, 200, 400], [WIDE] * 3)
    day = simulate(replace(city, tolls=window(1, 201, 401, 2.5)))
    assert day.tolls_paid.tolist() == [0, 2.5, 0]
    assert day.score == pytest.approx(simulate(city).score - day.tolls_paid)


@pytest.mark.parametrize(
    ("rule", "ends"),
    [("tryEndTimeThenDuration", 500), ("minOfDurationAndEndTime", 300), ("endTimeOnly", 500)],
)
def test_the_rule_for_an_activity_with_both_limits(street, rule, ends):
    city = street([500], [WIDE] * 2, end_rule=rule)
    assert simulate(city, replace(city.plans, duration=np.array([300, np.nan]))).departure[0] == ends


def test_jitter_has_its_standard_deviation_and_follows_the_seed():
    city = synthtown()
    one, same, other = (simulate(city, jitter=5, seed=seed).departure[::3] for seed in (1, 1, 2))
    assert one.std() == pytest.approx(300, rel=0.06)
    assert (one == same).all() and (one != other).any()
    with pytest.raises(InputError, match="jitter"):
        simulate(city, jitter=np.nan)


def test_pausing_and_taking_the_same_plans_change_nothing():
    city = grid(5, 600, capacity=60)
    paused = Simulation(city, seed=3, jitter=2)
    for hour in np.arange(7, 20, 0.7):
        paused.advance(hour * 3600)
        paused.revise(city.plans)
    assert np.array_equal(paused.finish().left, simulate(city, seed=3, jitter=2).left)


def test_synthtown_has_the_papers_jam():
    day = simulate()
    assert day.summary["trip_to_work_min"] == pytest.approx(161.46, abs=0.5)
    assert day.links.set_index("link").vol_car[["6", "15", "2"]].tolist() == [2000, 2000, 0]


def by_the_second(departures, rates, drives, stuck):
    """A street of 10 m/s links, stepping every link in every second. Returns the sorted arrivals."""
    links, done, now = range(len(rates)), [], 0
    storage = [max(drive * 10 / 7.5, rate, rate * drive) for rate, drive in zip(rates, drives, strict=True)]
    queues, buffers, credit, moved = [deque() for _ in links], [0] * len(rates), list(rates), [0] * len(rates)
    while len(done) < len(departures):
        queues[0].extend([now] * departures.count(now))
        for link in links[:-1]:
            while buffers[link] and (len(queues[link + 1]) < storage[link + 1] or now - moved[link] > stuck):
                buffers[link], moved[link] = buffers[link] - 1, now
                queues[link + 1].append(now + drives[link + 1])
        for link in links:
            if not buffers[link]:
                credit[link] = min(rates[link], credit[link] + rates[link])
            while queues[link] and queues[link][0] <= now and (link == links[-1] or credit[link] > 0):
                queues[link].popleft()
                if link == links[-1]:
                    done.append(now)
                    continue
                moved[link] = moved[link] if buffers[link] else now
                buffers[link], credit[link] = buffers[link] + 1, credit[link] - 1
        now += 1
    return done


@given(
    st.lists(st.integers(0, 60), min_size=1, max_size=40),
    st.lists(
        st.tuples(st.sampled_from([1 / 16, 0.25, 0.375, 1, 2.5]), st.integers(1, 9)), min_size=2, max_size=5
    ),
    st.sampled_from([3, 10, 500]),
)
def test_events_give_what_stepping_every_second_gives(street, departures, links, stuck):
    rates, drives = zip(*links, strict=True)
    city = street(departures, 3600 * np.array(rates), length=10 * np.array(drives), stuck_seconds=stuck)
    assert arrivals(simulate(city)).tolist() == by_the_second(departures, rates, drives, stuck)
