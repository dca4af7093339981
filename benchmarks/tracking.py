"""The tables of docs/tracking.md, on random days with three incidents each.

python benchmarks/tracking.py track|steer synthtown|berlin [DAYS]
python benchmarks/tracking.py matsim [DAYS]

A day takes a few seconds in SynthTown, and 10 to 20 in Berlin or MATSim. Days from 1000 on served for tuning.
"""

import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from kineplan import traffic
from kineplan.traffic import formats
from kineplan.traffic.model.probes import minutes_between
from kineplan.traffic.tracking.ensemble import Ensemble

SHARED = Path(__file__).parents[2] / "shared"
CITIES = {"synthtown": ("synthtown", 0.1, 40), "berlin": (SHARED / "data/matsim/berlin", 0.2, 20)}
"""The scenario, its probe share and its number of days."""
JITTER = 5


def planned(name):
    scenario = traffic.load(CITIES[name][0])
    return replace(scenario, plans=traffic.plan(scenario, progress=False).plans)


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


def counts(days, times):
    """Times × links: the mean number of vehicles."""
    ensemble = Ensemble(days)
    return np.array([ensemble.occupancy(each).vehicles for each in times], np.float32)


def own_day(scenario, share, seed, times):
    """The true counts, the probes, and the links to judge: in Berlin, those that the incidents affect."""
    day = traffic.simulate(scenario.with_incidents(incidents(scenario, seed)), jitter=JITTER, seed=seed)
    truth = counts([day], times)
    change = abs(truth - counts([traffic.simulate(scenario, jitter=JITTER, seed=seed)], times)).max(axis=0)
    return truth, traffic.sample_probes(day, share, seed=seed), (change >= 3) | (scenario.name == "synthtown")


def matsim_day(scenario, share, seed, times):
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
    truth = np.nan_to_num([everyone.at(each) for each in times])
    return truth, probes, np.ones(truth.shape[1], bool)


def tracking(name, days, true_day=own_day):
    scenario = planned(name)
    share = CITIES[name][1]
    usual = [traffic.simulate(scenario, jitter=JITTER, seed=9000 + k) for k in range(32)]
    times = minutes_between(*Ensemble(usual).span)
    rows = []
    plans = counts([traffic.simulate(scenario)], times), counts(usual, times)
    for seed in days:
        truth, probes, judged = true_day(scenario, share, seed, times)
        if not judged.any():
            continue
        random = np.random.default_rng(seed)
        used = np.flatnonzero(truth.any(axis=0) & ~judged)
        links = np.append(np.flatnonzero(judged), random.permutation(used)[:300])
        truth = truth[:, links]
        own = judged[links]
        seen, mean, rank = np.empty((3, *truth.shape))
        begun = time.process_time()
        checking = 0.0
        tracker = traffic.Tracker(scenario, share, seed=seed)
        for row, now in enumerate(times):
            tracker.observe(now, np.nan_to_num(probes.at(now)))
            estimate = tracker.estimate()
            paused = time.process_time()
            below, up_to = (estimate.at_most(truth[row] - less, links) for less in (1, 0))
            seen[row] = estimate.probes[links]
            mean[row] = estimate.vehicles[links]
            rank[row] = below + (up_to - below) * random.random(len(below))
            checking += time.process_time() - paused
        spent = time.process_time() - begun - checking
        simple = [guess for plan in plans for guess in (plan[:, links], (1 - share) * plan[:, links] + seen)]
        errors = [np.sqrt(np.mean((guess - truth)[:, own] ** 2)) for guess in (mean, *simple)]
        cells = [((truth > 0) | (mean >= least)) & part for least in (0.05, 0.5) for part in (own, ~own)]
        covered = [100 * np.mean(abs(rank[each] - 0.5) < 0.45) if each.any() else np.nan for each in cells]
        rows.append([*errors, *covered, judged.sum(), (times[-1] - times[0]) / spent])
    ours, plan, plus, mean_plan, mean_plus, *cover, links, speed = np.transpose(rows)
    return {
        "Days that count": str(len(rows)),
        "Links judged": mean_of(links, 1),
        "Error of the tracker": mean_of(ours),
        "Error of the planned day": mean_of(plan),
        "Error of its unobserved share plus the probes": mean_of(plus),
        "Tracker ÷ the better of these": ratio_of(ours, min(plan, plus, key=np.mean)),
        "The same, with the planned day averaged over 32 noisy ones": ratio_of(
            ours, min(mean_plan, mean_plus, key=np.mean)
        ),
        "Coverage of the 90% intervals, %": mean_of(cover[0], 1),
        "The same, on 300 other links": mean_of(cover[1], 1),
        "Coverage if an estimate has traffic only from 0.5 vehicles, %": mean_of(cover[2], 1),
        "That, on 300 other links": mean_of(cover[3], 1),
        "Speed, × real time": mean_of(speed, 0),
    }


def steering(name, days):
    scenario = planned(name)
    rows = []
    for seed in days:
        options = {"probe_share": CITIES[name][1], "seed": seed, "progress": False}
        begun = time.process_time()
        day = traffic.steer(scenario, incidents(scenario, seed), **options)
        spent = time.process_time() - begun
        quiet = traffic.steer(scenario, **options)
        scores = day.no_incidents, day.closed_loop, day.full_knowledge
        calm = quiet.closed_loop.mean_score - quiet.open_loop.mean_score
        rows.append([*(each.mean_score - day.open_loop.mean_score for each in scores), calm, spent])
    cost, closed, full, calm, spent = np.transpose(rows)
    return {
        "Days": str(len(rows)),
        "Score that the incidents cost the open loop": mean_of(cost, 3),
        "Won back by the closed loop": mean_of(closed, 3),
        "Won back with full knowledge": mean_of(full, 3),
        "Closed loop ÷ full knowledge": ratio_of(closed, full),
        "Full knowledge ÷ the cost": ratio_of(full, cost),
        "Closed loop less open loop, with no incident": mean_of(calm, 4),
        "The same, on the worst day": f"{calm.min():.4f}",
        "CPU seconds for a day with incidents, all arms": mean_of(spent, 1),
    }


def mean_of(values, digits=2):
    if np.isnan(values).all():
        return "–"
    return f"{values.mean():,.{digits}f} ± {values.std(ddof=1) / np.sqrt(len(values)):,.{digits}f}"


def ratio_of(top, bottom):
    """The ratio of the means, with its standard error by the delta method."""
    ratio = top.mean() / bottom.mean()
    return mean_of(ratio + (top - ratio * bottom) / bottom.mean())


def main(part, *rest):
    if part == "matsim":
        name = "SynthTown in MATSim"
        figures = tracking("synthtown", range(int(rest[0]) if rest else 20), matsim_day)
    else:
        name = rest[0]
        days = range(int(rest[1]) if rest[1:] else CITIES[rest[0]][2])
        figures = {"track": tracking, "steer": steering}[part](name, days)
    print(
        f"| | {name} |\n|---|---|", *(f"| {label} | {value} |" for label, value in figures.items()), sep="\n"
    )


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else print(__doc__)
