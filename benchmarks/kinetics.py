"""The speed of `kineplan.kinetics` beside its peers: the tables of docs/kinetics-speed.md.

    pip install rebop copasi-basico joblib scikit-learn && pip install --no-deps particles
    python benchmarks/kinetics.py

Each figure is the best of several alternating repeats, in CPU time on one thread. Threads go by the clock.
"""

import time
from functools import partial
from pathlib import Path

import basico
import numba
import numpy as np
import particles
import rebop
from scipy import sparse

from kineplan import kinetics
from kineplan.kinetics import Gaussian, Model, ParticleFilter

DATA = Path(__file__).parents[2] / "shared" / "data"
simulate = partial(kinetics.simulate, threads=1, seed=1)


def best(*calls, clock=time.process_time, repeats=5):
    seconds = np.empty((repeats + 1, len(calls)))
    for repeat, i in np.ndindex(seconds.shape):
        began = clock()
        calls[i]()
        seconds[repeat, i] = clock() - began
    return seconds[1:].min(axis=0)


def ms(seconds):
    return f"{float(f'{1e3 * seconds:.3g}'):,g}"


def row(task, ours, peer, theirs):
    print(f"| {task} | {ms(ours)} | {peer} | {ms(theirs)} | {theirs / ours:.1f}× |", flush=True)


def against_rebop(name, model, reactions, until, steps, runs, peer_runs):
    """rebop's fastest interface is its low-level binding. Both its dense and sparse modes are tried."""
    peer = rebop.Gillespie()
    for reaction in reactions:
        peer.add_reaction(*reaction)
    start = model.states(1, np.random.default_rng())[0]
    used = {name for _, *sides in reactions for side in sides for name in side}
    initial = {s: int(x) for s, x in zip(model.species, start, strict=True) if s in used}
    peer.gillespie.set_init(initial)

    def theirs(mode):
        return [
            peer.gillespie.run(until, steps, params={}, seed=seed, sparse=mode) for seed in range(peer_runs)
        ]

    calls = peer_runs if runs == 1 else 1  # Single runs differ in length, so they are averaged over seeds.

    def mine():
        return [simulate(model, until, steps=steps, runs=runs, seed=seed) for seed in range(calls)]

    def public():
        return [peer.run(initial, until, steps, rng=seed) for seed in range(calls)]

    ours, *modes = best(mine, partial(theirs, False), partial(theirs, True))
    task = f"{name}, {runs:,} run{'s' * (runs > 1)} of {steps + 1} records"
    row(task, ours / calls, "rebop's binding", min(modes) * runs / peer_runs)
    if runs == 1:
        row(task, ours / calls, "rebop's public `run`", best(public)[0] / calls)


def biomodel(number, formulas=()):
    """A model, and its reactions for rebop: mass action, but for those that `formulas` gives by index."""
    model = kinetics.read_model(DATA / "sbml" / "biomodels" / f"BIOMD{number:010}.xml", scale=1)
    rates = model.coefficients(np.zeros(1))[0][0]
    reactions = []
    for v, (law, net) in enumerate(zip(model.network.laws, model.stoichiometry.toarray(), strict=True)):
        left = np.bincount([m for m in law[:2] if m < len(net)], minlength=len(net))
        sides = (np.repeat(model.species, side).tolist() for side in (left, left + net.astype(int)))
        reactions.append((formulas[v] if v in formulas else rates[v], *sides))
    return model, reactions


def single_runs():
    # The repressilator's Hill laws with their constants worked out, which is how rebop is fastest.
    hill = {9 + i: f"0.03 + 47952 / (1600 + {p} * {p})" for i, p in enumerate(["PZ", "PX", "PY"])}
    against_rebop("Repressilator", *biomodel(12, hill), 1000, 100, 1, 10)
    against_rebop("MAP kinase", *biomodel(26), 3000, 100, 1, 10)


def ring(size):
    each = sparse.eye_array(size, format="csr")
    following = each[np.roll(np.arange(size), -1)]
    return partial(Model.from_arrays, each, following, 1.0, np.full(size, 10))


def against_copasi(size=1000, until=300):
    basico.new_model(name="ring", quantity_unit="#", volume_unit="1")
    for i in range(size):
        basico.add_species(f"x{i}", initial_concentration=10)
    for i in range(size):
        basico.add_reaction(f"r{i}", f"x{i} -> x{(i + 1) % size}", mapping={"k1": 1.0})

    def theirs(duration):  # Gibson and Bruck's method. COPASI's direct method is six times slower here.
        options = {"duration": duration, "intervals": 10, "automatic": False, "max_steps": 10**9}
        assert len(basico.run_time_course(method="stochastic", use_numbers=True, **options)) == 11

    calls = partial(simulate, ring(size)(), until, steps=10), partial(theirs, until), partial(theirs, 1e-6)
    ours, whole, set_up = best(*calls, repeats=3)
    row("Ring of 1,000 reactions, 3 million events", ours, "COPASI", whole)
    row("The same", ours, "COPASI, less its set-up", whole - set_up)


@numba.njit
def hunt(states, span, rng):
    result = states.copy()
    for i in range(len(states)):
        prey, predators, now = states[i, 0], states[i, 1], 0.0
        while True:
            birth, meal, death = prey, 0.005 * prey * predators, 0.6 * predators
            total = birth + meal + death
            if total == 0:
                break
            now += rng.standard_exponential() / total
            if now > span:
                break
            pick = rng.random() * total
            born, eaten = pick < birth, birth <= pick < birth + meal
            prey += born - eaten
            predators += eaten - (pick >= birth + meal)
        result[i, 0], result[i, 1] = prey, predators
    return result


def against_particles(count=1000):
    times, seen = kinetics.read_observations(DATA / "lotka-volterra" / "LVnoise10.csv", ["prey", "predator"])
    lines = ["prey -> 2 prey @ 1", "prey + predator -> 2 predator @ 0.005", "predator -> 0 @ 0.6"]
    model = Model(lines, {"prey": "poisson(50)", "predator": "poisson(100)"})
    rng, noise, found = np.random.Generator(np.random.SFC64(1)), Gaussian(model.species, 10), ([], [])

    class Bootstrap(particles.FeynmanKac):
        def M0(self, count):
            return rng.poisson([50, 100], (count, 2)).astype(float)

        def M(self, step, states):
            return hunt(states, 2.0, rng)

        def logG(self, step, before, states):
            return (-0.5 * ((states - seen[step]) / 10) ** 2 - np.log(10 * np.sqrt(2 * np.pi))).sum(axis=1)

    def ours():
        found[0].append(
            ParticleFilter(model, noise, count, seed=rng, threads=1).run(times, seen).log_likelihood
        )

    def theirs():
        (run := particles.SMC(fk=Bootstrap(len(times)), N=count)).run()
        found[1].append(run.logLt)

    mine, other = best(ours, theirs, repeats=29)
    row(f"Filter on LVnoise10, {count:,} particles", mine, "particles, with a Numba simulator", other)
    return [f"{np.mean(values):.2f} (sd {np.std(values, ddof=1):.2f})" for values in found]


def main():
    print("| Task | kineplan, ms | Peer | Peer, ms | Ratio |\n|---|---|---|---|---|")
    single_runs()
    oscillator = biomodel(35)
    against_rebop("Vilar oscillator", *oscillator, 200, 200, 128, 4)
    against_rebop("Vilar oscillator", *oscillator, 200, 200, 1, 10)
    sir = Model(["S + I -> 2 I @ 1e-4", "I -> R @ 0.01"], {"S": 999, "I": 1})
    reactions = (1e-4, ["S", "I"], ["I", "I"]), (0.01, ["I"], ["R"])
    for steps, runs in (1, 10_000), (250, 10_000), (250, 1):
        against_rebop("SIR", sir, reactions, 250, steps, runs, 2000 if runs > 1 else 100)
    against_copasi()
    likelihoods = against_particles()
    print("\nLog-likelihood over 30 runs: kineplan {}, particles {}".format(*likelihoods))

    builds, events = [ring(1000), ring(100_000)], 5e6
    runs = [
        partial(simulate, model, events / 10 / len(model.species), steps=1) for model in (f() for f in builds)
    ]
    print("\n| Ring | 1,000 reactions | 100,000 reactions | Growth |\n|---|---|---|---|")
    for label, (small, large) in (
        ("Building, ms", 1e3 * best(*builds)),
        ("An event, ns", 1e9 * best(*runs) / events),
    ):
        print(f"| {label} | {small:.3g} | {large:.3g} | {large / small:.1f}× |")

    calls = (
        partial(simulate, oscillator[0], 200, steps=200, runs=256, threads=threads) for threads in (1, 2)
    )
    one, two = best(*calls, clock=time.perf_counter)
    print(
        f"\n256 runs of the Vilar oscillator: {one:.2f} s on one thread, {two:.2f} s on two: {one / two:.2f}×"
    )


if __name__ == "__main__":
    main()
