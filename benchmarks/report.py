"""What report.html costs: python benchmarks/report.py SCENARIO [COPIES]

With COPIES, each person is copied that often, the capacities grow to match, and both days are simulated anew
with 10 minutes of noise.
"""

import sys
import time
import tracemalloc
from dataclasses import replace

import numpy as np

from kineplan import traffic
from kineplan.traffic.formats import select_persons


def enlarged(day, copies):
    city = replace(day.scenario, plans=day.plans)
    flow, storage = copies * city.settings.flow_factor, copies * city.settings.storage_factor
    city = replace(city, settings=replace(city.settings, flow_factor=flow, storage_factor=storage))
    return traffic.simulate(select_persons(city, np.tile(np.arange(len(day.score)), copies)), jitter=10)


def measure(result):
    start = time.process_time()
    from kineplan import report

    size = len(report.page(result).html().encode())
    seconds = time.process_time() - start
    tracemalloc.start()
    report.page(result).html()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    persons, passages = len(result.after.score), len(result.plans.legs.route_links)
    print(f"| {persons:,} | {passages:,} | {seconds:.2f} | {peak / 1e6:.0f} | {size / 1e6:.1f} |")


if __name__ == "__main__":
    result = traffic.plan(sys.argv[1], epochs=3)
    print("| Persons | Link passages a day | CPU (s) | Memory (MB) | Page (MB) |\n|---|---|---|---|---|")
    measure(result)
    for copies in map(int, sys.argv[2:]):
        before, after = enlarged(result.before, copies), enlarged(result.after, copies)
        changes = replace(result.changes, gain=np.tile(result.changes.gain, copies))
        by_person = {"changes": changes, "bound_score": np.tile(result.bound_score, copies)}
        measure(replace(result, before=before, after=after, off_schedule=after, **by_person))
