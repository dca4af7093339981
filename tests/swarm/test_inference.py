"""Marginals, against a sum over every assignment."""

import math
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp

from kineplan import InputError
from kineplan.swarm import (
    Capacity,
    Controller,
    Factor,
    HeadCount,
    Need,
    Relation,
    Spread,
    TooLargeError,
    load_problem,
)
from kineplan.swarm.baselines import Hungarian
from kineplan.swarm.costs import FactorGraph
from kineplan.swarm.inference import compile_inference

cases = given(st.integers(0, 10**6), st.integers(1, 6), st.integers(1, 4))


def term_cost(term, s, m):
    """A term's cost, from its definition."""
    targets = range(m) if getattr(term, "target", None) is None else [term.target]
    heads = [s.count(target) for target in targets]
    match term:
        case Factor():
            return term.costs[tuple(s[agent] for agent in term.agents)]
        case Relation():
            return -term.strength if s[term.agents[0]] == s[term.agents[1]] else 0
        case Spread():
            return sum(term.cost for a, b in combinations(s, 2) if a == b)
        case HeadCount():
            return sum(term.costs[min(count, len(term.costs) - 1)] for count in heads)
        case Need():
            return sum(term.cost * (term.count - count) for count in heads if count < term.count)
        case Capacity():
            return sum(term.cost * (count - term.count) for count in heads if count > term.count)


def log_weights(terms, field, temperature):
    n, m = field.shape
    every = list(product(range(m), repeat=n))
    costs = np.array([sum(term_cost(term, s, m) for term in terms) for s in every])
    return np.array(every), field[np.arange(n), every].sum(1) - costs / temperature


def check(method, terms, field, temperature=0.7, tolerance=1e-10):
    every, logs = log_weights(terms, field, temperature)
    try:
        graph = FactorGraph(*field.shape, terms)
    except InputError:
        assert logs.max() == -math.inf
        return
    field_with_preferences = field - graph.preferences / temperature
    found = compile_inference(graph, temperature, method)(np.array([0 * field, field_with_preferences]))
    assert found.log_normaliser[1] == pytest.approx(logsumexp(logs), rel=1e-12, abs=10 * tolerance)
    if logs.max() > -math.inf:
        weights = np.exp(logs - logs.max())
        expected = np.einsum("s,saj->aj", weights / weights.sum(), every[..., None] == range(field.shape[1]))
        assert found.probabilities[1] == pytest.approx(expected, abs=tolerance)
        assert found.converged[1]


def random_costs(rng, shape, scale):
    return np.where(rng.random(shape) < 0.1, math.inf, scale * rng.normal(size=shape))


def random_factors(rng, n, m, scale):
    groups = [rng.permutation(n)[: rng.integers(1, 4)].tolist() for _ in range(rng.integers(8))]
    factors = [Factor(group, random_costs(rng, (m,) * len(group), scale)) for group in groups]
    return factors + [Relation(group, scale * rng.normal()) for group in groups if len(group) == 2]


def random_head_counts(rng, n, m, scale):
    def target():
        return int(rng.integers(m))

    terms = [
        Spread(scale * rng.normal()),
        HeadCount(random_costs(rng, rng.integers(1, n + 3), scale), target()),
        Need(int(rng.integers(3)), target(), rng.choice([scale, math.inf])),
        Capacity(int(rng.integers(1, 4)), None, rng.choice([scale, math.inf])),
    ]
    return [term for term in terms if rng.random() < 0.5]


@pytest.mark.parametrize(("sharp_field", "sharp_costs"), [(1, 1), (60, 60), (300, 300), (1e12, 1), (1, 1e4)])
@settings(max_examples=50)
@cases
def test_exact_methods_match_brute_force(sharp_field, sharp_costs, seed, n, m):
    rng = np.random.default_rng(seed)
    field = rng.normal(size=(n, m)) * rng.choice([1, sharp_field], (n, 1))
    field -= field.max(1, keepdims=True)
    factors, counts = random_factors(rng, n, m, sharp_costs), random_head_counts(rng, n, m, sharp_costs)
    if sharp_field == 1e12:  # A hard rule against such a field would round the other agents away, here too.
        factors = [Factor(f.agents, np.minimum(f.costs, 9)) for f in factors if isinstance(f, Factor)]
        counts = [term for term in counts if isinstance(term, Spread)]
    check("junction-tree", factors, field)
    check("head-counts", counts, field)
    check("auto", factors + counts, field)


@pytest.mark.parametrize("scale", [3, 300])
@cases
def test_belief_propagation_is_exact_on_a_tree(scale, seed, n, m):
    rng = np.random.default_rng(seed)
    terms = [
        Factor([agent, int(rng.integers(agent))], random_costs(rng, (m, m), scale)) for agent in range(1, n)
    ]
    check("belief-propagation", terms, scale * rng.normal(size=(n, m)), tolerance=1e-5)


def test_belief_propagation_joins_relations_and_head_counts():
    terms = [Relation([0, 1], 0.5), Relation([2, 5], -0.5), Spread(0.3), Need(1, target=2)]
    check("belief-propagation", terms, np.random.default_rng(0).normal(size=(7, 3)), tolerance=0.02)


def test_belief_propagation_says_when_it_has_not_settled():
    rng = np.random.default_rng(0)
    graph = FactorGraph(30, 3, [Relation(pair, rng.normal()) for pair in combinations(range(30), 2)])
    found = compile_inference(graph, 1, "belief-propagation")(rng.normal(size=(3, 30, 3)))
    assert not found.converged.all()
    assert found.probabilities.sum(2) == pytest.approx(1)


@pytest.mark.parametrize("sharpness", [1, 10, 1e3, 1e9])
@pytest.mark.parametrize(
    ("n", "m", "terms", "error"),
    [
        (40, 3, [Spread(1)], 0.005),
        (20, 3, [Spread(200)], 0.02),
        (30, 5, [Need(9, 0), Need(4, 1, cost=3)], 0.02),
        (10, 10, [Capacity(1)], 0.1),
    ],
)
def test_mean_field_is_close_to_exact(n, m, terms, error, sharpness):
    rng, graph = np.random.default_rng(0), FactorGraph(n, m, terms)
    field = -sharpness * ((0.6 * rng.normal(size=(5, n, 1, 2)) - rng.uniform(-1, 1, (m, 2))) ** 2).sum(3)
    found, exact = (compile_inference(graph, 1, method)(field) for method in ("mean-field", "exact"))
    assert found.converged.all()
    assert abs(found.probabilities - exact.probabilities).sum(2).mean() / 2 < error
    assert found.log_normaliser == pytest.approx(exact.log_normaliser, abs=0.3 * m)


@cases
def test_hungarian_finds_the_cheapest_assignment(seed, n, m):
    rng = np.random.default_rng(seed)
    terms = [Spread(rng.random()), *[Need(1, 0), Capacity(n - n // 3 * (m > 1))][: seed % 3]]
    field = 3 * rng.normal(size=(n, m))
    every, logs = log_weights(terms, field, 0.7)
    found = Hungarian(FactorGraph(n, m, terms), 0.7)(field[None])
    assert (found.probabilities[0].argmax(1) == every[logs.argmax()]).all()
    assert found.log_normaliser[0] == pytest.approx(logs.max())


def ring(n):
    return [Relation([agent, (agent + 1) % n], 1) for agent in range(n)]


def dense(n):
    return [Relation([a, b], (-1) ** (a + b)) for a, b in combinations(range(n), 2)]


@pytest.mark.parametrize(
    ("n", "m", "terms", "name"),
    [
        (1000, 3, ring(1000), "junction-tree"),
        (20, 3, [Spread(1)], "head-counts"),
        (20, 3, [Relation(pair, -1) for pair in combinations(range(20), 2)], "head-counts"),
        (14, 14, [Capacity(1)], "head-counts"),
        (3, 100, [Capacity(1)], "junction-tree"),
        (1000, 10, [Need(3, target=4)], "head-counts"),
        (1000, 10, [Spread(1)], "mean-field"),
        (30, 3, dense(30), "belief-propagation"),
        (200, 5, [*ring(200), Spread(1)], "belief-propagation"),
    ],
)
def test_auto_is_exact_wherever_it_can_be(n, m, terms, name):
    method = compile_inference(FactorGraph(n, m, terms), 1)
    found = method(np.random.default_rng(0).normal(size=(1, n, m)))
    assert method.name == name
    assert found.converged.all()
    assert found.probabilities.sum(2) == pytest.approx(1)


def test_the_resorts_largest_clique():
    problem = load_problem("holiday-resort")
    assert np.bincount(np.ravel(list(problem.graph.factors))).tolist() == [3] * 42
    assert Controller(problem).inference.largest_clique <= 7


@pytest.mark.parametrize(
    ("n", "m", "terms", "method", "message"),
    [
        (20, 3, [Spread(1)], "junction-tree", "3,486,784,401 entries.*'head-counts', which is exact"),
        (100, 10, [Spread(1)], "exact", r"over 10\^14 entries for 100 agents.*'mean-field'"),
        (2000, 1000, [Spread(1)], "head-counts", r"over 10\^29"),
        (30, 3, dense(30), "exact", "at least 30 agents.*'belief-propagation'"),
    ],
)
def test_too_large_for_exact(n, m, terms, method, message):
    with pytest.raises(TooLargeError, match=message):
        compile_inference(FactorGraph(n, m, terms), 1, method)


def test_methods_refuse_costs_that_they_would_get_wrong():
    with pytest.raises(InputError, match="convex"):
        compile_inference(FactorGraph(100, 10, [Spread(-1)]), 1)
    with pytest.raises(InputError, match="cannot handle relations"):
        compile_inference(FactorGraph(5, 3, ring(5)), 1, "head-counts")
