"""Published SBML models: their means beside COPASI's, and leaping beside exact simulation.

    pip install copasi-basico
    python benchmarks/kinetics_sbml.py means | leaps | count FOLDER

`count` tries every file in a folder of other models, in both programs.
"""

import logging
import signal
import sys
import time
from collections import Counter
from functools import partial
from pathlib import Path

import basico
import COPASI
import numpy as np

from kineplan import KineplanError
from kineplan.kinetics import read_model, simulate, trajectories

MODELS = sorted((Path(__file__).parents[2] / "shared/data/sbml/biomodels").glob("*.xml"))
MODELS = [path for path in MODELS if not path.stem.endswith("330")]  # It has rate rules, and no reaction.


def horizon(model, events):
    """A time by which a run has had about this many events."""
    until = 1e-6
    while until < 1e5 and (trajectories(model, 2 * until, seed=1)[0].reactions >= 0).sum() < events:
        until *= 2
    return until


def load_in_copasi(path, scale):
    """With reversible reactions split by COPASI itself, and with `scale` molecules in a unit of substance."""
    document = basico.load_model(str(path))
    model = document.getModel()
    if scale:
        model.setQuantityUnit("mol", COPASI.CCore.Framework_Concentration)
        model.setAvogadro(scale, COPASI.CCore.Framework_Concentration)
    if any(reaction.isReversible() for reaction in model.getReactions()):
        model.convert2NonReversible()
    model.forceCompile()
    return document


def run_in_copasi(document, until, seed=1, max_steps=10**9):
    """Times × the amounts of each species, or None if it fails."""
    options = {"duration": until, "intervals": 4, "automatic": False, "max_steps": max_steps}
    options |= {"method": "directMethod", "use_numbers": True, "use_sbml_id": True, "model": document}
    table = basico.run_time_course(seed=seed, use_seed=True, **options)
    return table if table is not None and len(table) == 5 else None


def means(first=0, runs=300):
    print("| Model | Scale | Until | Means compared | Largest z |\n|---|---|---|---|---|")
    cases = [(path, None) for path in MODELS] + [(path, 3000) for path in MODELS if path.stem.endswith("090")]
    for path, scale in cases[int(first) :]:
        model = read_model(path, scale=scale)
        until = horizon(model, 60_000)
        document = load_in_copasi(path, model.scale)
        tables = [run_in_copasi(document, until, seed) for seed in range(1, runs + 1)]
        names = [name for name in model.species if name not in model.structure.levels]
        theirs = np.array([table[names].to_numpy()[1:] for table in tables])
        ours = simulate(model, until, steps=4, runs=4 * runs, seed=1, record=names).counts[:, 1:]
        spread = np.concatenate([ours, theirs]).std(axis=0) * np.sqrt(1 / len(ours) + 1 / len(theirs))
        scores = abs(ours.mean(axis=0) - theirs.mean(axis=0)) / np.maximum(spread, 1e-6)
        print(
            f"| {int(path.stem[5:])} | {model.scale:g} | {until:.3g} | {scores.size} | {scores.max():.1f} |",
            flush=True,
        )
        basico.remove_datamodel(document)


def seconds(*calls, repeats=5):
    """The least CPU time of each call, over alternating repeats."""
    times = np.empty((repeats, len(calls)))
    for repeat, i in np.ndindex(times.shape):
        began = time.process_time()
        calls[i]()
        times[repeat, i] = time.process_time() - began
    return times.min(axis=0)


def leaps():
    """Each model as it is read, and at the scale where its largest count is a million or more."""
    print(
        "| Model | Leaping ÷ exact time: 1 run | 64 runs | Large counts: speed-up, 1 run | 32 runs | Error |"
    )
    print("|---|---|---|---|---|---|")
    for path in MODELS:
        model = read_model(path)
        until = horizon(model, 300_000)
        cells = []
        for runs in 1, 64:
            run = partial(simulate, model, until, steps=20, runs=runs, seed=1, threads=1)
            exact, leaping = seconds(run, partial(run, method="leap"), repeats=9 if runs == 1 else 3)
            cells.append(f"{leaping / exact:.2f}")
        largest = simulate(model, until, seed=1, record=model.species).counts.max()
        large = read_model(path, scale=model.scale * 10 ** max(0, np.ceil(np.log10(1e6 / largest))))
        until = horizon(large, 4_000_000)
        for runs in 1, 32:
            run = partial(simulate, large, until, steps=4, runs=runs, seed=1, threads=1, max_count=1e12)
            results = []
            calls = (
                lambda m=method, run=run, kept=results: kept.append(run(method=m))
                for method in ("exact", "leap")
            )
            exact, leaping = seconds(*calls, repeats=3 if runs == 1 else 1)
            cells.append(f"{exact / leaping:.3g}×")
        exact, leaping = (result.moments.mean for result in results)
        big = exact > 10_000
        error = abs(leaping[big] / exact[big] - 1).max()
        print(
            f"| {int(path.stem[5:])} | {' | '.join(cells)} | {error:.1%} |",
            flush=True,
        )


def count(folder):
    """A model runs if it gets through about 1,000 events at its first rates, or 10 units of time."""

    def give_up(*_):
        raise KineplanError("over 5 seconds")

    signal.signal(signal.SIGALRM, give_up)
    tally = Counter()
    for path in sorted(Path(folder).glob("*.xml")):
        scale, until, cause = None, 1e-3, ""
        try:
            signal.alarm(5)
            model = read_model(path)
            scale = model.scale
            until = min(10, horizon(model, 1000))
            simulate(model, until, steps=4, seed=1)
        except KineplanError as error:
            cause = str(error).removeprefix(f"{path}: ")
        finally:
            signal.alarm(0)
        try:
            document = load_in_copasi(path, scale)
            theirs = run_in_copasi(document, until, max_steps=100_000) is not None
            basico.remove_datamodel(document)
        except ValueError:
            theirs = False
        tally.update(
            {"files": 1, "kineplan": not cause, "COPASI": theirs, "only COPASI": theirs and bool(cause)}
        )
        if cause:
            print(f"{path.name}{' (COPASI runs it)' * theirs}: {cause[:130]}", flush=True)
    print(dict(tally))


if __name__ == "__main__":
    logging.disable(logging.ERROR)
    {"means": means, "leaps": leaps, "count": count}[sys.argv[1]](*sys.argv[2:])
