"""One control step through the public API, beside pyAgrum, pgmpy and SciPy's Hungarian solver.

    pip install pyagrum pgmpy
    OMP_NUM_THREADS=1 python benchmarks/swarm_speed.py

Times are CPU milliseconds, the median over states taken from along an episode. kineplan's include everything
from the state to the controls. A peer's model is built beforehand, and it is timed on the inference alone.
"""

import multiprocessing
import resource
import time
from itertools import combinations

import numpy as np
from scipy.optimize import linear_sum_assignment

from kineplan.swarm import Agent, Capacity, Controller, Problem, Spread, TooLargeError, load_problem, simulate

MEMORY_LIMIT = 4 * 2**30
PEER_SECONDS = 40


def firemen(agents, targets, dimension=1):
    """c/λ = 1."""
    rng = np.random.default_rng(0)
    places = np.linspace(-1, 1, targets) if dimension == 1 else rng.uniform(-1, 1, (targets, dimension))
    start = np.zeros((agents, dimension))
    return Problem(Agent(dimension), start=start, targets=places, costs=[Spread(1)], steps=50)


def moments(controller, count=10):
    """(state, time, log Z) at several times of an episode."""
    run = simulate(controller, episodes=1)
    steps = np.linspace(1, len(run.problem.times) - 2, count).astype(int)
    pairs = [(run.states[0, step], float(run.problem.times[step])) for step in steps]
    return [(state, at, controller.options(state[None], at).log_z[0]) for state, at in pairs]


def milliseconds(function, inputs, repeats=1):
    times = []
    for arguments in inputs:
        start = time.process_time()
        for _ in range(repeats):
            function(*arguments)
        times.append((time.process_time() - start) / repeats)
    return 1e3 * np.median(times)


def pair_weights(problem):
    """The problem as pairwise factors, which is all that a general library can be told."""
    graph = problem.graph
    spread = graph.head_counts[0, 2] * np.eye(graph.targets)
    factors = graph.factors or dict.fromkeys(combinations(range(graph.agents), 2), spread)
    return {pair: np.exp(-table / problem.temperature) for pair, table in factors.items()}


def pyagrum_solver(problem):
    import pyagrum as gum

    gum.setNumberOfThreads(1)
    n, m = problem.graph.preferences.shape
    model = gum.MarkovRandomField()
    for agent in range(n):
        model.add(gum.RangeVariable(f"s{agent}", "", 0, m - 1))
    for (a, b), weights in pair_weights(problem).items():
        model.addFactor([f"s{a}", f"s{b}"]).fillWith(weights.ravel().tolist())
    engine = gum.ShaferShenoyMRFInference(model)
    for agent in range(n):
        engine.addEvidence(agent, [1.0] * m)

    def solve(weights):
        for agent, row in enumerate(weights.tolist()):
            engine.chgEvidence(agent, row)
        engine.makeInference()
        return np.array([engine.posterior(agent).tolist() for agent in range(n)])

    return solve


def pgmpy_solver(problem):
    """One table over the team, which is pgmpy's fastest way on a complete graph."""
    from pgmpy.factors import factor_product
    from pgmpy.factors.discrete import DiscreteFactor

    n, m = problem.graph.preferences.shape
    prior = factor_product(*(DiscreteFactor(list(p), [m, m], w) for p, w in pair_weights(problem).items()))

    def solve(weights):
        joint = factor_product(prior, *(DiscreteFactor([a], [m], row) for a, row in enumerate(weights)))
        sums = np.array([joint.marginalize([*range(a), *range(a + 1, n)], False).values for a in range(n)])
        return sums / sums.sum(1, keepdims=True)

    return solve


def time_peer(make_solver, problem, inputs, expected, pipe):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_LIMIT, MEMORY_LIMIT))
    try:
        solve = make_solver(problem)
        np.testing.assert_allclose([solve(*each) for each in inputs], expected, atol=1e-9)
        pipe.send(milliseconds(solve, inputs, 3))
    except Exception as error:
        memory = isinstance(error, MemoryError) or "bad_alloc" in str(error)
        pipe.send(f"out of memory ({MEMORY_LIMIT >> 30} GB)" if memory else repr(error))


def in_own_process(*arguments):
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=time_peer, args=(*arguments, theirs))
    process.start()
    result = ours.recv() if ours.poll(PEER_SECONDS) else f"no result in {PEER_SECONDS} s"
    process.kill()
    process.join()
    return result


def row(name, controller, states, peer, theirs):
    ours = milliseconds(controller, [each[:2] for each in states], 20)
    result = f"{theirs} | " if isinstance(theirs, str) else f"{theirs:.3g} | {theirs / ours:.3g}×"
    print(f"| {name} | {controller.inference.name} | {ours:.3g} | {peer} | {result} |", flush=True)


def against_libraries(name, problem, peers):
    controller = Controller(problem)
    states = moments(controller)
    inputs = [(np.exp(log_z - log_z.max(1, keepdims=True)),) for _, _, log_z in states]
    expected = [controller.decide(state, at).marginals for state, at, _ in states]
    for peer in peers:
        make_solver = {"pyAgrum": pyagrum_solver, "pgmpy": pgmpy_solver}[peer]
        row(name, controller, states, peer, in_own_process(make_solver, problem, inputs, expected))


def against_hungarian(name, problem):
    """Hungarian gets the smallest matrix that holds the team: n/m places at each target."""
    controller = Controller(problem)
    states = moments(controller)
    (n, m) = problem.graph.preferences.shape
    places = np.tile(np.diff(problem.graph.head_counts[0, : n // m + 1]), m)
    inputs = [(places - log_z.repeat(n // m, 1),) for _, _, log_z in states]
    row(name, controller, states, "Hungarian", milliseconds(linear_sum_assignment, inputs))


if __name__ == "__main__":
    print("| Problem | Inference | kineplan, ms | Peer | Peer, ms | Ratio |\n|---|---|---|---|---|---|")
    against_libraries("Holiday resort", load_problem("holiday-resort"), ["pyAgrum"])
    against_libraries("Firemen 6 × 3", firemen(6, 3), ["pyAgrum", "pgmpy"])
    against_libraries("Firemen 20 × 3", firemen(20, 3), ["pyAgrum", "pgmpy"])
    against_hungarian("Firemen 1,000 × 10", firemen(1000, 10))
    against_hungarian("Firemen 1,000 × 10, in a plane", firemen(1000, 10, 2))
    sites = np.random.default_rng(0).uniform(-1, 1, (100, 2))
    one_each = Problem(Agent(2), start=np.zeros((100, 2)), targets=sites, costs=[Capacity(1)], steps=50)
    against_hungarian("One agent each, 100 × 100", one_each)
    large = firemen(1000, 10)
    start = time.process_time()
    try:
        Controller(large, inference="exact")
    except TooLargeError as error:
        print(f"\nRefused in {1e3 * (time.process_time() - start):.1f} ms: {error}")
