"""The queue simulator beside SUMO's mesoscopic mode and UXsim's C++ mode, on one congested grid.

    pip install eclipse-sumo uxsim
    python benchmarks/simulators.py

All get the same links (500 m, 50 km/h, one lane, 1,800 cars an hour), departures and routes, and run on one
thread until the last car arrives. Routes go along x and then along y, which cannot lock the grid: UXsim has
no way out of a gridlock. Cars leave in fives, so that UXsim can also move them as platoons, its default.
Platoons, like SUMO's longer steps, make the clock 5 s coarse. Traversals count cars in every row.

kineplan is timed on all of `simulate`, scoring included, once compiled. The peers are timed on their main
loops, with logs and rerouting off. SUMO has one segment to a link, and its time for reading is subtracted.
"""

import argparse
import resource
import subprocess
import tempfile
import time
from dataclasses import replace
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import sumo
import uxsim

from kineplan import traffic
from kineplan.traffic.builtin import HOME, WORK, daily_tours, grid

CAPACITY, SPEED, CELL, PLATOON = 1800, 50 / 3.6, 7.5, 5


def demand(size, cars, minutes):
    """The network, and each car's second of departure and links, in order of departure."""
    network, random = grid(size, 1, capacity=CAPACITY).network, np.random.default_rng(0)
    link = {ends: number for number, ends in enumerate(zip(network.from_node, network.to_node, strict=True))}
    trips = []
    for second in np.sort(random.integers(12 * minutes, size=cars // PLATOON)) * 5:
        (x, goal_x), (y, goal_y) = np.divmod(random.choice(size * size, 2, replace=False), size)
        nodes = [step * size + y for step in range(x, goal_x, 1 if goal_x > x else -1)]
        nodes += [goal_x * size + step for step in range(y, goal_y, 1 if goal_y > y else -1)]
        trips += [
            (int(second), [link[ends] for ends in pairwise([*nodes, goal_x * size + goal_y])])
        ] * PLATOON
    return network, trips


def run_kineplan(network, trips):
    """CPU seconds, cars that arrived, and their mean minutes. A car starts at the end of its first link."""
    into = dict(zip(network.to_node.tolist(), range(len(network.to_node)), strict=True))
    routes = [[into[network.from_node[route[0]]], *route] for _, route in trips]
    scenario = daily_tours(
        "grid",
        network,
        {"home": HOME, "work": WORK},
        ("home", "work"),
        links=np.array([(route[0], route[-1]) for route in routes]),
        end_time=[(second, np.nan) for second, _ in trips],
    )
    lengths = np.array([len(route) for route in routes])
    plans = scenario.plans.with_routes(
        np.arange(len(routes)), lengths, np.concatenate(routes).astype(np.int32)
    )
    times = []
    for _ in range(6):
        fresh = replace(scenario, plans=plans, population=replace(scenario.population))  # Nothing is cached.
        start = time.process_time()
        day = traffic.simulate(fresh)
        times.append(time.process_time() - start)
    return np.median(times[1:]), len(trips) - day.unfinished_trips, day.mean_trip_min


def sumo_tool(folder, name, options):
    """Run one of SUMO's programs, and return its CPU seconds."""
    command = [
        Path(sumo.SUMO_HOME, "bin", name),
        "--xml-validation",
        "never",
        "--no-warnings",
        *options.split(),
    ]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def run_sumo(network, trips, step):
    files = {
        "nodes": (
            f'<node id="{node}" x="{x}" y="{y}" type="priority"/>'
            for node, (x, y) in enumerate(zip(network.node_x, network.node_y, strict=True))
        ),
        "edges": (
            f'<edge id="{link}" from="{tail}" to="{head}" speed="{SPEED}" length="500"/>'
            for link, (tail, head) in enumerate(zip(network.from_node, network.to_node, strict=True))
        ),
        "routes": [
            '<vType id="DEFAULT_VEHTYPE" speedDev="0"/>',
            *(
                f'<vehicle id="{car}" depart="{second}">'
                f'<route edges="{" ".join(map(str, route))}"/></vehicle>'
                for car, (second, route) in enumerate(trips)
            ),
        ],
    }
    headway = 3600 / CAPACITY - CELL / SPEED
    run = (
        "-n net.xml -r routes.xml --mesosim --meso-edgelength 500 --no-step-log "
        f"--step-length {step} --time-to-teleport -1 --meso-tauff {headway} --meso-taufj {headway}"
    )
    with tempfile.TemporaryDirectory() as folder:
        for name, lines in files.items():
            Path(folder, f"{name}.xml").write_text("\n".join([f"<{name}>", *lines, f"</{name}>"]))
        sumo_tool(folder, "netconvert", "-n nodes.xml -e edges.xml -o net.xml --no-internal-links")
        reading = sumo_tool(folder, "sumo", f"{run} --route-steps 0 --end {step}")
        seconds = sumo_tool(folder, "sumo", run) - reading
        sumo_tool(folder, "sumo", run + " --duration-log.statistics --statistic-output figures.xml")
        figures = ElementTree.parse(Path(folder, "figures.xml")).find("vehicleTripStatistics").attrib
    return seconds, int(figures["count"]), (float(figures["duration"]) + float(figures["departDelay"])) / 60


def run_uxsim(network, trips, platoon):
    horizon = 6 * 3600
    world = uxsim.World(
        cpp=True,
        deltan=platoon,
        tmax=horizon,
        duo_update_time=horizon,
        instantaneous_TT_timestep_interval=horizon,
        vehicle_logging_timestep_interval=-1,
        print_mode=0,
        save_mode=0,
        show_progress=0,
        random_seed=0,
    )
    for node, place in enumerate(zip(network.node_x, network.node_y, strict=True)):
        world.addNode(str(node), *place)
    ends = [(str(tail), str(head)) for tail, head in zip(network.from_node, network.to_node, strict=True)]
    road = {"free_flow_speed": SPEED, "jam_density": 1 / CELL, "capacity_out": CAPACITY / 3600}
    links = [world.addLink(str(link), *nodes, 500, **road) for link, nodes in enumerate(ends)]
    cars = []
    for second, route in trips[::platoon]:
        cars.append(world.addVehicle(ends[route[0]][0], ends[route[-1]][1], second))
        cars[-1].enforce_route([links[link] for link in route])
    world.finalize_scenario()
    seconds, driving = 0.0, cars.copy()
    for until in range(300, horizon, 300):
        start = time.process_time()
        world._cpp_world.main_loop(-1.0, float(until))  # `exec_simulation`, less its copying to Python.
        seconds += time.process_time() - start
        while driving and driving[-1].state == "end":
            driving.pop()
        if not driving:
            break
    arrived = [car.travel_time for car in cars if car.state == "end"]
    return seconds, platoon * len(arrived), np.mean(arrived) / 60


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--size", type=int, default=20, help="crossings on a side")
    parser.add_argument("--cars", type=int, default=100_000)
    parser.add_argument("--minutes", type=int, default=30, help="over which the cars leave")
    options = parser.parse_args()
    network, trips = demand(options.size, options.cars, options.minutes)
    traversals = sum(len(route) for _, route in trips)
    print(
        f"{len(network.link_ids):,} links, {len(trips):,} cars, {traversals:,} link traversals. "
        f"A trip on the empty road takes {traversals / len(trips) * 500 / SPEED / 60:.1f} minutes.\n"
    )
    print("| Simulator | Arrived | Mean trip, min | CPU s | Traversals per CPU s | kineplan's lead |")
    print("|---|---:|---:|---:|---:|---:|")
    ours = None
    for name, run, *more in [
        ("kineplan", run_kineplan),
        (f"SUMO {version('eclipse-sumo')}, mesoscopic, steps of 1 s", run_sumo, 1),
        (f"SUMO {version('eclipse-sumo')}, mesoscopic, steps of 5 s", run_sumo, 5),
        (f"UXsim {version('uxsim')}, C++, platoons of {PLATOON}", run_uxsim, PLATOON),
        (f"UXsim {version('uxsim')}, C++, single cars", run_uxsim, 1),
    ]:
        seconds, arrived, minutes = run(network, trips, *more)
        lead, ours = f"{seconds / ours:.1f}×" if ours else "", ours or seconds
        rate = f"{round(traversals / seconds, -3):,.0f}"
        print(f"| {name} | {arrived:,} | {minutes:.1f} | {seconds:.3f} | {rate} | {lead} |", flush=True)


if __name__ == "__main__":
    main()
