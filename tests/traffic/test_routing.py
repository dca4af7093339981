"""The router against SciPy's Dijkstra and against brute force."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import csgraph_from_dense, dijkstra

from kineplan.traffic.builtin import road_network
from kineplan.traffic.routing.many_routes import fastest_routes


def random_network(random, nodes, links):
    tail, head = random.integers(nodes, size=(2, links))
    length = random.uniform(1, 900, links)
    return road_network(random.random((nodes, 2)), tail, head, length=length, freespeed=10, capacity=600)


@given(st.integers(0, 10**6))
def test_routes_are_the_fastest_on_car_links(seed):
    random = np.random.default_rng(seed)
    network = random_network(random, 25, 70)
    network = replace(network, modes=np.where(random.random(70) < 0.15, "pt", "car,pt").astype(object))
    follows = (network.to_node[:, None] == network.from_node) & network.car
    expected = dijkstra(csgraph_from_dense(np.where(follows, network.length / 10, np.inf), null_value=np.inf))
    origins, destinations = np.divmod(np.arange(70 * 70, dtype=np.int32), 70)
    routes = fastest_routes(network, origins, destinations)
    assert routes.seconds == pytest.approx(expected.ravel(), abs=0.01)
    for pair in np.flatnonzero(np.isfinite(routes.seconds))[::37]:
        route = routes.links[routes.first[pair] : routes.first[pair + 1]]
        assert (route[0], route[-1]) == (origins[pair], destinations[pair])
        assert follows[route[:-1], route[1:]].all()
        assert network.length[route[1:]].sum() / 10 == pytest.approx(routes.seconds[pair], abs=0.01)


@given(st.integers(0, 10**6))
def test_routes_avoid_banned_sequences_of_any_length(seed):
    random = np.random.default_rng(seed)
    network = random_network(random, 5, 10)
    onward = [np.flatnonzero(network.from_node == node).tolist() for node in network.to_node]

    def longer(walks):
        return [(*walk, link) for walk in walks for link in onward[walk[-1]]]

    pairs = longer([(link,) for link in range(10)])
    banned = {walk for walk in pairs + longer(pairs) if random.random() < 0.25}

    def allowed(walk):
        return not any(walk[at : at + size] in banned for size in (2, 3) for at in range(len(walk)))

    def seconds(walk):
        return network.length[list(walk[1:])].sum() / 10

    best, walks = {(0,): 0.0}, [(0,)]  # Only a walk's last two links bear on where it may go next.
    while walks := [w for w in longer(walks) if allowed(w) and seconds(w) < best.get(w[-2:], np.inf)]:
        best |= {walk[-2:]: seconds(walk) for walk in sorted(walks, key=seconds, reverse=True)}
    expected = [
        min((time for end, time in best.items() if end[-1] == link), default=np.inf) for link in range(10)
    ]
    routes = fastest_routes(replace(network, banned_turns=tuple(banned)), np.zeros(10, int), np.arange(10))
    assert routes.seconds == pytest.approx(expected, abs=0.01)
    assert all(allowed(tuple(route)) for route in np.split(routes.links, routes.first[1:-1]))
