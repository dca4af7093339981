"""A town with buses, as MATSim's files. Its one-way ring has four links of 3 km, each driven in five minutes.

Homes are by the stop at the end of link 0, and work is by that at the end of link 2.
"""

import pytest

from kineplan import traffic
from kineplan.traffic.planning.search import Search

CORNERS = [(0, 0), (3000, 0), (3000, 3000), (0, 3000)]
PLACES = {"home": (0, 3000, 50), "work": (2, 0, 2950), "lunch": (2, 300, 2950), "shop": (1, 3000, 2900)}


def clock(seconds):
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def params(**values):
    return "".join(f'<param name="{name}" value="{value}"/>' for name, value in values.items())


def parameter_set(kind, **values):
    return f'<parameterset type="{kind}">{params(**values)}</parameterset>'


class BusTown:
    def __init__(self, folder):
        self.folder = folder
        self.capacity = [3600] * 4
        self.places = 50
        self.lines = {}
        self.persons = []
        self.work_hours = {}
        self.modes = {mode: {} for mode in ("car", "pt", "walk", "bike")}
        self.modules = ""
        self.scoring_module = "planCalcScore"

    def line(self, name, departures, *, there=True):
        """A line from home to work, or back, whose vehicles leave the first stop at these seconds."""
        self.lines[name] = ((0, 1, 2) if there else (2, 3, 0), departures)

    def person(self, mode, *day, **attributes):
        """`day` has a place, its end time, the next place, and so on."""
        steps = []
        for place, end in zip(day[::2], [*day[1::2], None], strict=True):
            link, x, y = PLACES[place]
            time = "" if end is None else f' end_time="{clock(int(end))}"'
            steps.append(f'<activity type="{place}" link="{link}" x="{x}" y="{y}"{time}/>')
        described = "".join(
            f'<attribute name="{name}" class="java.lang.String">{value}</attribute>'
            for name, value in attributes.items()
        )
        plan = f'<leg mode="{mode}"/>'.join(steps)
        self.persons.append(
            f'<person id="{len(self.persons)}"><attributes>{described}</attributes>'
            f'<plan selected="yes">{plan}</plan></person>'
        )

    def module(self, name, *sets, **values):
        self.modules += f'<module name="{name}">{params(**values)}{"".join(sets)}</module>'

    def strategies(self, **by_subpopulation):
        sets = (
            parameter_set("strategysettings", strategyName=name, weight=1, subpopulation=group)
            for group, names in by_subpopulation.items()
            for name in names.split()
        )
        self.module("strategy", *sets)

    def load(self):
        files = {
            "network": self._network(),
            "plans": f"<population>{''.join(self.persons)}</population>",
            "schedule": self._schedule(),
            "vehicles": self._vehicles(),
            "config": self._config(),
        }
        self.folder.mkdir(exist_ok=True)
        for name, text in files.items():
            (self.folder / f"{name}.xml").write_text(text, encoding="utf-8")
        return traffic.load(self.folder)

    def _network(self):
        nodes = "".join(f'<node id="{i}" x="{x}" y="{y}"/>' for i, (x, y) in enumerate(CORNERS))
        links = "".join(
            f'<link id="{i}" from="{i}" to="{(i + 1) % 4}" length="3000" freespeed="10" '
            f'capacity="{capacity}" permlanes="1"/>'
            for i, capacity in enumerate(self.capacity)
        )
        return f'<network><nodes>{nodes}</nodes><links capperiod="01:00:00">{links}</links></network>'

    def _schedule(self):
        stops = "".join(
            f'<stopFacility id="s{link}" x="{x}" y="{y}" linkRefId="{link}"/>'
            for link, (x, y) in ((0, CORNERS[1]), (2, CORNERS[3]))
        )
        lines = ""
        for name, (links, departures) in self.lines.items():
            halts = f'<stop refId="s{links[0]}" departureOffset="00:00:00"/>'
            halts += f'<stop refId="s{links[-1]}" arrivalOffset="00:10:00"/>'
            route = "".join(f'<link refId="{link}"/>' for link in links)
            runs = "".join(
                f'<departure id="{time}" departureTime="{clock(time)}" vehicleRefId="{name}{time}"/>'
                for time in departures
            )
            lines += (
                f'<transitLine id="{name}"><transitRoute id="{name}"><transportMode>bus</transportMode>'
                f"<routeProfile>{halts}</routeProfile><route>{route}</route><departures>{runs}</departures>"
                "</transitRoute></transitLine>"
            )
        return f"<transitSchedule><transitStops>{stops}</transitStops>{lines}</transitSchedule>"

    def _vehicles(self):
        kind = f'<vehicleType id="bus"><capacity><seats persons="{self.places}"/></capacity></vehicleType>'
        buses = (
            f'<vehicle id="{name}{time}" type="bus"/>'
            for name, (_, times) in self.lines.items()
            for time in times
        )
        return f"<vehicleDefinitions>{kind}{''.join(buses)}</vehicleDefinitions>"

    def _config(self):
        hours = {"home": 14, "work": 8, "lunch": 1, "shop": 1}
        scoring = [
            parameter_set(
                "activityParams",
                activityType=kind,
                typicalDuration=clock(3600 * typical),
                **(self.work_hours if kind == "work" else {}),
            )
            for kind, typical in hours.items()
        ]
        scoring += [parameter_set("modeParams", mode=mode, **rates) for mode, rates in self.modes.items()]
        transit = params(useTransit="true", transitScheduleFile="schedule.xml", vehiclesFile="vehicles.xml")
        return (
            f'<config><module name="network">{params(inputNetworkFile="network.xml")}</module>'
            f'<module name="plans">{params(inputPlansFile="plans.xml")}</module>'
            f'<module name="qsim">{params(endTime="30:00:00")}</module>'
            f'<module name="transit">{transit if self.lines else ""}</module>'
            f'<module name="{self.scoring_module}">{"".join(scoring)}</module>{self.modules}</config>'
        )


@pytest.fixture
def bus_town(tmp_path):
    return BusTown(tmp_path / "town")


@pytest.fixture
def stop_after(monkeypatch):
    """Press Ctrl-C once, in the epoch after the given one."""
    run_epoch = Search.run_epoch

    def arm(epochs):
        def interrupted(search):
            if search.epoch >= epochs:
                monkeypatch.setattr(Search, "run_epoch", run_epoch)
                raise KeyboardInterrupt
            run_epoch(search)

        monkeypatch.setattr(Search, "run_epoch", interrupted)

    return arm
