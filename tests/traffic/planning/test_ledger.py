"""The ledger's quotes against a queue that is worked through car by car."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kineplan.parallel import ONE_THREAD
from kineplan.traffic.planning.ledger.keeper import LedgerKeeper
from kineplan.traffic.routing.ledger import quote

HEADWAY = 16


@numba.njit
def quoted(ledger, time):
    return quote(ledger, 1, time, 1.0)


def leaving(ready):
    times = []
    for time in ready:
        times.append(max(time, times[-1] + HEADWAY) if times else time)
    return np.array(times, float)


def keeper_of(street, value_of_time):
    city = street([0] * len(value_of_time), [3600, 3600 / HEADWAY, 3600])
    keeper = LedgerKeeper(city, ONE_THREAD)
    keeper.clear(city.plans.legs, np.zeros(1))
    keeper.ledger.value_of_time[:] = value_of_time
    return keeper


def book(keeper, legs, ready):
    keeper.book(
        np.array([(leg, link, ready[leg]) for leg in legs for link in (1, 2)], np.int32).reshape(-1, 3)
    )
    keeper.withdraw()


def quotes_and_truths(street, seed, cars, load):
    """Cars come in random order and a quarter go again. Yield quotes, with what one more car would do."""
    random = np.random.default_rng(seed)
    span = int(cars * HEADWAY / load) + 1
    value_of_time = random.uniform(1, 3, cars)
    keeper = keeper_of(street, value_of_time)
    ready = random.choice(span, cars, replace=False)
    for legs in np.array_split(random.permutation(cars), 1 + cars // 3):
        book(keeper, legs, ready)
    gone = random.permutation(cars)[: cars // 4]
    keeper.withdraw(gone)
    legs = [leg for leg in np.argsort(ready) if leg not in gone]
    for time in random.integers(span + HEADWAY, size=20):
        place = np.searchsorted(ready[legs], time, side="right")
        with_her = leaving(np.insert(ready[legs], place, time))
        pushed = np.delete(with_her, place) - leaving(ready[legs])
        standing = place < len(legs) and with_her[-1] - with_her[place - 1] == HEADWAY * (
            len(legs) - place + 1
        )
        yield (
            quoted(keeper.ledger, float(time)),
            with_her[place],
            pushed @ value_of_time[legs],
            place and standing and (pushed[place:] == HEADWAY).all(),
        )


@given(st.integers(0, 10**6), st.integers(1, 300), st.sampled_from([0.3, 0.9, 3.0]))
def test_waits_are_exact_and_so_is_the_harm_where_it_is_none_or_a_standing_queue(street, seed, cars, load):
    for offer, leave, harm, in_standing_queue in quotes_and_truths(street, seed, cars, load):
        assert offer.leave == leave
        assert (offer.harm == 0) == (harm == 0)
        if in_standing_queue:
            assert offer.harm == pytest.approx(harm, rel=0.02)


@pytest.mark.parametrize(("load", "tolerance"), [(0.3, 0.05), (0.9, 0.1), (3.0, 0.01)])
def test_in_chance_queues_the_fitted_harm_is_close(street, load, tolerance):
    rows = [row for seed in range(30) for row in quotes_and_truths(street, seed, 200, load)]
    fitted, true = np.array([(offer.harm, harm) for offer, _, harm, _ in rows]).T
    assert np.abs(fitted - true).sum() < tolerance * true.sum()


def test_in_a_standing_queue_one_more_car_costs_each_follower_a_headway(street):
    keeper = keeper_of(street, np.full(10, 0.5))
    book(keeper, range(10), 2 * np.arange(10))
    assert quoted(keeper.ledger, 5.0) == (3 * HEADWAY, 7 * HEADWAY * 0.5, 3)
