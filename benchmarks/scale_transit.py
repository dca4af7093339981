"""`plan --modes` and `run` on a larger Sioux Falls: python benchmarks/scale_transit.py FOLDER [COPIES]

Each person is copied. The roads' capacities and the buses' places and sizes grow to match.
"""

import sys
from dataclasses import replace
from pathlib import Path

from commands import MATSIM, header, kineplan, row, summary

from kineplan import traffic
from kineplan.traffic import formats

SIOUX_FALLS = MATSIM / "siouxfalls"


def enlarged(folder, copies):
    city = traffic.edit(SIOUX_FALLS, demand=copies)
    settings, fleet = city.settings, city.timetable.fleet
    settings = replace(
        settings, flow_factor=copies * settings.flow_factor, storage_factor=copies * settings.storage_factor
    )
    buses = tuple(
        bus._replace(
            places=copies * bus.places,
            car_units=copies * bus.car_units,
            boarding_seconds=bus.boarding_seconds / copies,
            alighting_seconds=bus.alighting_seconds / copies,
        )
        for bus in fleet.types
    )
    timetable = replace(city.timetable, fleet=replace(fleet, types=buses))
    formats.write_scenario(replace(city, settings=settings, timetable=timetable, original=None), folder)
    return folder


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    copies = int(sys.argv[2]) if sys.argv[2:] else 10
    cities = [enlarged(folder / f"siouxfalls-{each}", each) for each in (1, copies)]
    kineplan("run", "bustown", "--iterations", 3, "--out", folder / "compiled")
    kineplan("plan", "bustown", "--modes", "--epochs", 2, "--out", folder / "compiled")
    header("Command", "Persons", "CPU s", "MB", "Score", "Mean trip, min")
    for command, *options in (["plan", "--modes"], ["run", "--iterations", 300]):
        for city in cities:
            cost = kineplan(command, city, *options, "--threads", 1, "--out", folder / "out")
            found = summary(folder / "out")
            figures = f"{found['mean_score']:.2f}", f"{found['mean_trip_min']:.1f}"
            row(command, f"{found['persons']:,}", f"{cost.cpu:.1f}", f"{cost.megabytes:.0f}", *figures)
