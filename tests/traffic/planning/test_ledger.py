"""The ledger's quotes against a queue that is worked through car by car."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kineplan.parallel import Workers
from kineplan.traffic.ledger import empty_ledger, quote
from kineplan.traffic.planning.bookkeeping import Books

HEADWAY = 16


@numba.njit
def quoted(ledger, time):
    return quote(ledger, 1, time)


def leaving(ready):
    times = []
    for time in ready:
        times.append(max(time, times[-1] + HEADWAY) if times else time)
    return np.array(times, float)


@given(st.integers(0, 10**6), st.integers(1, 300), st.sampled_from([0.3, 0.9, 3.0]))
def test_quotes_stay_right_as_cars_come_and_go(street, seed, cars, load):
    random, span = np.random.default_rng(seed), int(cars * HEADWAY / load) + 1
    city = street([0] * cars, [3600, 3600 / HEADWAY, 3600])
    worth = random.uniform(1, 3, 2 * cars).astype(np.float32)
    books = Books(empty_ledger(city.network)._replace(worth=worth.copy()), Workers())
    books.open(city.plans, np.zeros(1))
    ready = dict(zip(range(0, 2 * cars, 2), random.choice(span, cars, replace=False).tolist(), strict=True))
    for legs in np.array_split(random.permutation(list(ready)), 1 + cars // 3):
        books.book(
            np.array([(leg, link, ready[leg]) for leg in legs for link in (1, 2)], np.int32).reshape(-1, 3)
        )
        books.hand_back(np.empty(0, np.int64))
    gone = random.permutation(list(ready))[: cars // 4]
    books.hand_back(gone)
    legs = sorted(set(ready) - set(gone), key=ready.get)
    times = np.array([ready[leg] for leg in legs])
    for time in random.integers(span + HEADWAY, size=20):
        place = np.searchsorted(times, time, side="right")
        with_her = leaving(np.insert(times, place, time))
        pushed = np.delete(with_her, place) - leaving(times)
        offer = quoted(books.ledger, float(time))
        assert offer.leave == with_her[place]
        exact = len(set(pushed[pushed > 0])) <= 1 and offer.harm <= 1.01 * pushed @ worth[legs]
        assert offer.harm == pytest.approx(
            pushed @ worth[legs], rel=0.01 if exact else 1, abs=3 * HEADWAY * (not exact)
        )


def test_in_a_standing_queue_one_more_car_costs_each_follower_a_headway(street):
    city = street([0] * 10, [3600, 3600 / HEADWAY, 3600])
    books = Books(empty_ledger(city.network)._replace(worth=np.full(20, 0.5, np.float32)), Workers())
    books.open(city.plans, np.zeros(1))
    books.book(np.array([(2 * car, link, 2 * car) for car in range(10) for link in (1, 2)], np.int32))
    books.hand_back(np.empty(0, np.int64))
    assert quoted(books.ledger, 5.0) == (3 * HEADWAY, 7 * HEADWAY * 0.5, 6)
