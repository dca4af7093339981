"""The tables of docs/tracking-methods.md.

python benchmarks/tracking.py track CITY DAYS [KIND ...]
python benchmarks/tracking.py steer CITY DAYS [QUIET_DAYS]

The cities and the kinds of day are listed below. A day takes a second or two in a small town, and 15 to 25 in
Berlin. Days under 100 and from 1000 on served for tuning, and for steering those under 200.
"""

import subprocess
import sys
import time
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from kineplan import traffic
from kineplan.traffic import formats
from kineplan.traffic.model.probes import minutes_between
from kineplan.traffic.tracking.ensemble import Ensemble

SHARED = Path(__file__).parents[2] / "shared"
CITIES = {
    "synthtown": ("synthtown", 0.1),
    "equil": (SHARED / "data/matsim/equil", 0.1),
    "chessboard": (SHARED / "data/matsim/chessboard", 0.1),
    "grid": ("grid-6-3000-150", 0.1),
    "berlin": (SHARED / "data/matsim/berlin", 0.2),
}
"""The scenario and its probe share. With "-planned" after its name, a city starts from `kineplan plan`."""
KINDS = ("quiet", "demand", "jitter", "incidents", "matsim", "detectors")
FIRST_DAY = 100
FIRST_STEERED_DAY = 200
JITTER = 5
"""What the tracker is told."""


@cache
def city(name):
    source, share = CITIES[name.removesuffix("-planned")]
    scenario = traffic.load(source)
    if name.endswith("-planned"):
        scenario = replace(scenario, plans=traffic.plan(scenario, progress=False).plans)
    return scenario, share


@cache
def plans_alone(name):
    """The punctual day of the plans, and 32 days with the jitter that the tracker is told."""
    scenario, _ = city(name)
    noisy = [traffic.simulate(scenario, jitter=JITTER, seed=9000 + k) for k in range(32)]
    return Ensemble([traffic.simulate(scenario)]), Ensemble(noisy)


def incidents(scenario, seed):
    """Three links by volume. The peak is when the middle 80% of the morning's trips begin."""
    random = np.random.default_rng([seed, 9])
    ends = scenario.plans.end_time
    volume = np.bincount(scenario.plans.legs.route_links, minlength=len(scenario.network.link_ids))
    start = random.uniform(*np.quantile(ends[ends < 12 * 3600], [0.1, 0.9]), 3).round()
    links = random.choice(len(volume), 3, replace=False, p=volume / volume.sum()).astype(np.int32)
    return traffic.LinkWindows(
        links, start, start + random.uniform(3600, 10800, 3).round(), random.uniform(0.05, 0.3, 3)
    )


def true_day(scenario, kind, seed):
    """Odd days have more demand, or more jitter, than the tracker is told; even days have less."""
    persons = len(scenario.population)
    if kind in ("demand", "detectors"):
        order = np.random.default_rng([seed, 7]).permutation(persons)
        travellers = np.resize(order, round(persons * (1.2 if seed % 2 else 0.8)))
        scenario = formats.select_persons(scenario, np.sort(travellers))
    if kind == "incidents":
        scenario = scenario.with_incidents(incidents(scenario, seed))
    jitter = JITTER if kind != "jitter" else 12 if seed % 2 else 2
    return traffic.simulate(scenario, jitter=jitter, seed=seed)


def own_day(scenario, share, kind, seed):
    """The times, and for any time the true vehicles and the arguments of `Tracker.observe`."""
    day = true_day(scenario, kind, seed)
    truth = Ensemble([day])
    probes = traffic.sample_probes(day, share, seed=seed)
    volume = np.bincount(scenario.plans.legs.route_links, minlength=len(scenario.network.link_ids))
    busy = np.flatnonzero(volume >= np.quantile(volume[volume > 0], 0.5))
    detectors = np.sort(np.random.default_rng(seed).permutation(busy)[: round(0.3 * len(busy)) + 1])

    def observed(now):
        if kind != "detectors":
            return {"counts": np.nan_to_num(probes.at(now))}
        volumes = np.full(len(volume), np.nan)
        if now % 300 == 0:
            cars = truth.exits(detectors, np.full(len(detectors), now - 300), now)
            volumes[detectors] = np.bincount(cars["link"], minlength=len(volume))[detectors]
        return {"volumes": volumes}

    return minutes_between(*truth.span), lambda now: truth.occupancy(now).vehicles, observed


def matsim_day(scenario, share, _, seed):
    """The same, from the events of a day with incidents in MATSim."""
    noise = np.random.default_rng([seed, 8]).normal(0, 60 * JITTER, len(scenario.plans.end_time)).round()
    plans = replace(
        scenario.plans, end_time=scenario.plans.end_time + noise, duration=scenario.plans.duration + noise
    )
    with TemporaryDirectory() as folder:
        formats.write_scenario(
            replace(scenario, plans=plans).with_incidents(incidents(scenario, seed)), folder
        )
        command = [SHARED / "tools/matsim-referee", f"{folder}/config.xml", "--out", f"{folder}/out"]
        subprocess.run(command, check=True, capture_output=True)
        events = next(Path(folder, "out").rglob("*events.xml.gz"))
        everyone, probes = (
            formats.read_probes(events, scenario.network, share=s, seed=seed) for s in (1, share)
        )
    return everyone.times, everyone.at, lambda now: {"counts": probes.at(now)}


def tracked_day(name, kind, seed):
    """Every five minutes, an estimate is judged. Returns the errors, coverage, false alarm and speed."""
    scenario, share = city(name)
    times, truth_at, observed = (matsim_day if kind == "matsim" else own_day)(scenario, share, kind, seed)
    true_links = incidents(scenario, seed).link if kind in ("incidents", "matsim") else []
    simple = plans_alone(name)
    random = np.random.default_rng(seed)
    squares = np.zeros(4)
    held = cells = 0
    false_alarm = False
    spent = -time.process_time()
    tracker = traffic.Tracker(scenario, share, jitter=JITTER, seed=seed)
    spent += time.process_time()
    for now in times:
        observation = observed(now)
        spent -= time.process_time()
        tracker.observe(now, **observation)
        estimate = tracker.estimate() if now % 300 == 0 else None
        spent += time.process_time()
        false_alarm |= not np.isin(tracker.incidents().windows.link, true_links).all()
        if estimate:
            truth = truth_at(now)
            guesses = estimate.vehicles, estimate.probes / share, *(e.occupancy(now).vehicles for e in simple)
            squares += [np.sum((guess - truth) ** 2) for guess in guesses]
            links = np.flatnonzero((truth > 0) | (estimate.vehicles >= 0.05))
            rank = random.uniform(*(estimate.at_most(truth[links] - less, links) for less in (1, 0)))
            held += np.sum(abs(rank - 0.5) < 0.45)
            cells += len(links)
    return [*np.sqrt(squares / cells), 100 * held / cells, false_alarm, (times[-1] - times[0]) / spent]


def tracking(name, days, *kinds):
    columns = ["City", "Kind", "Days", "Coverage, %", "Error", "÷ probes", "÷ plans", "÷ noisy plans"]
    print("|", " | ".join([*columns, "Days worse", "False alarms", "× real time"]), "|")
    for kind in kinds or KINDS[:4]:
        rows = np.transpose(
            [tracked_day(name, kind, seed) for seed in range(FIRST_DAY, FIRST_DAY + int(days))]
        )
        ours, *others, coverage, false_alarms, speed = rows
        cells = [name, kind, str(days), mean_of(coverage, 1), f"{ours.mean():.2f}"]
        cells += [ratio_of(ours, other) for other in others]
        worse = np.sum(ours > np.minimum(others[0], others[1]))
        cells += [str(worse), f"{false_alarms.sum():.0f}", f"{round(speed.mean(), -2):,.0f}"]
        print("|", " | ".join(cells), "|", flush=True)


def steering(name, days, quiet_days=20):
    scenario, share = city(name)
    rows = []
    for seed in range(FIRST_STEERED_DAY, FIRST_STEERED_DAY + int(days)):
        begun = time.process_time()
        day = traffic.steer(scenario, incidents(scenario, seed), probe_share=share, seed=seed, progress=False)
        scores = day.no_incidents, day.closed_loop, day.full_knowledge
        rows.append([*(e.mean_score - day.open_loop.mean_score for e in scores), time.process_time() - begun])
    advised = 0
    for seed in range(FIRST_STEERED_DAY, FIRST_STEERED_DAY + int(quiet_days)):
        quiet = traffic.steer(scenario, probe_share=share, seed=seed, progress=False)
        advised += bool(quiet.rerouted_legs or quiet.retimed_departures)
    cost, closed, full, spent = np.transpose(rows)
    figures = {
        "Days": days,
        "Score that the incidents cost the open loop": mean_of(cost, 3),
        "Won back by the closed loop": mean_of(closed, 3),
        "Won back with full knowledge": mean_of(full, 3),
        "Closed loop ÷ full knowledge": ratio_of(closed, full),
        "Full knowledge ÷ the cost": ratio_of(full, cost),
        "Closed loop less open loop, on the worst day": f"{closed.min():.3f}",
        "Quiet days on which anyone was advised": f"{advised} of {quiet_days}",
        "CPU seconds for a day with incidents, all arms": mean_of(spent, 1),
    }
    print(f"| | {name} |", *(f"| {label} | {value} |" for label, value in figures.items()), sep="\n")


def mean_of(values, digits=2):
    if np.isnan(values).all():
        return "–"
    return f"{values.mean():,.{digits}f} ± {values.std(ddof=1) / np.sqrt(len(values)):,.{digits}f}"


def ratio_of(top, bottom):
    """The ratio of the means, with its standard error by the delta method."""
    ratio = top.mean() / bottom.mean()
    return mean_of(ratio + (top - ratio * bottom) / bottom.mean())


if __name__ == "__main__":
    {"track": tracking, "steer": steering}[sys.argv[1]](*sys.argv[2:]) if sys.argv[3:] else print(__doc__)
