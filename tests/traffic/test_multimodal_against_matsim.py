"""Cities with transit, lorries and bicycles, judged by real MATSim."""

import gzip
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from kineplan import traffic

STOPS = (1, 3, 4, 6)
LINKS = 10


def scores_of(verdict):
    text = gzip.decompress(Path(verdict["out"], "matsim/output_plans.xml.gz").read_bytes()).decode()
    return np.array(re.findall(r'<plan score="(.*?)"', text), float)


def params(**values):
    return "".join(f'<param name="{name}" value="{value}"/>' for name, value in values.items())


def module(name, content="", **values):
    return f'<module name="{name}">{params(**values)}{content}</module>'


def parameter_set(kind, content="", **values):
    return f'<parameterset type="{kind}">{params(**values)}{content}</parameterset>'


def write(path, root, content):
    dtds = {"network": "network_v2", "population": "population_v6", "config": "config_v2"}
    dtd = (dtds | {"transitSchedule": "transitSchedule_v1"}).get(root)
    files = "http://www.matsim.org/files/dtd"
    schema = {"vehicleDefinitions": "vehicleDefinitions_v1.0"}.get(root, root)
    head = f'<!DOCTYPE {root} SYSTEM "{files}/{dtd}.dtd"><{root}>'
    if not dtd:
        head = f'<{root} xmlns="{files}" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" '
        head += f'xsi:schemaLocation="{files} {files}/{schema}.xsd">'
    path.write_text(f'<?xml version="1.0"?>\n{head}{content}</{root}>')


def clock(seconds):
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def ring_network(random):
    """One way round, so that no roads merge and nothing is left to chance."""
    angles = 2 * np.pi * np.arange(LINKS) / LINKS
    nodes = [f'<node id="{i}" x="{900 * np.cos(a)}" y="{900 * np.sin(a)}"/>' for i, a in enumerate(angles)]
    links = [
        f'<link id="{i}" from="{i}" to="{(i + 1) % LINKS}" length="{random.integers(40, 700)}" '
        f'freespeed="{random.choice([8.3, 13.9, 22.2])}" capacity="{random.choice([503, 911, 2411])}" '
        f'permlanes="{random.choice([1, 2])}" modes="car,freight,bicycle"/>'
        for i in range(LINKS)
    ]
    return f'<nodes>{"".join(nodes)}</nodes><links capperiod="01:00:00">{"".join(links)}</links>'


def vehicle_type(name, speed, pce, places=4, boarding=1.0, alighting=1.0, doors="serial"):
    return (
        f'<vehicleType id="{name}"><capacity><seats persons="{places}"/>'
        '<standingRoom persons="2"/></capacity>'
        f'<maximumVelocity meterPerSecond="{speed}"/><accessTime secondsPerPerson="{boarding}"/>'
        f'<egressTime secondsPerPerson="{alighting}"/><doorOperation mode="{doors}"/>'
        f'<passengerCarEquivalents pce="{pce}"/></vehicleType>'
    )


def schedule(random):
    """Two lines over the same stops. Their vehicles drive on empty from the last stop to the first."""
    stops = "".join(
        f'<stopFacility id="s{i}" x="0" y="{i}" linkRefId="{i}" '
        f'isBlocking="{random.choice(["true", "false"])}"/>'
        for i in STOPS
    )
    lines = ""
    for line, start in (("A", 0), ("B", 131)):
        halts = "".join(
            f'<stop refId="s{stop}" arrivalOffset="{clock(70 * k)}" departureOffset="{clock(70 * k + 10)}" '
            f'awaitDeparture="{random.choice(["true", "false"])}"/>'
            for k, stop in enumerate(STOPS)
        )
        route = "".join(f'<link refId="{i}"/>' for i in range(STOPS[0], STOPS[-1] + 1))
        departures = "".join(
            f'<departure id="{k}" departureTime="{clock(28800 + start + 307 * k)}" '
            f'vehicleRefId="{line}{k % 2}"/>'
            for k in range(40)
        )
        lines += (
            f'<transitLine id="{line}"><transitRoute id="r"><transportMode>bus</transportMode><routeProfile>'
            f"{halts}</routeProfile><route>{route}</route><departures>{departures}</departures>"
            "</transitRoute></transitLine>"
        )
    return f"<transitStops>{stops}</transitStops>{lines}"


def person(name, random):
    mode = random.choice(["car", "freight", "bicycle", "pt"], p=[0.45, 0.1, 0.15, 0.3])
    places = np.sort(random.choice(STOPS if mode == "pt" else LINKS, 3, replace=False))
    text = f'<activity type="home" link="{places[0]}" x="0" y="0" end_time="{clock(28800 + 3 * name)}"/>'
    if mode != "pt":
        links = " ".join(map(str, range(places[0], places[2] + 1)))
        route = f'<route type="links" start_link="{places[0]}" end_link="{places[2]}">{links}</route>'
        text += f'<leg mode="{mode}">{route}</leg>'
    else:
        rides = [
            f'<leg mode="pt"><route type="experimentalPt1" start_link="{a}" end_link="{b}">'
            f"PT1===s{a}==={random.choice(['A', 'B'])}===r===s{b}</route></leg>"
            for a, b in (places[:2], places[1:])
        ]
        change = f'<activity type="pt interaction" link="{places[1]}" x="0" y="0" max_dur="00:00:00"/>'
        text += change.join(rides)
    text += f'<activity type="work" link="{places[2]}" x="0" y="0"/>'
    return f'<person id="{name:03}"><plan selected="yes">{text}</plan></person>'


def change_events():
    changes = [
        (29000, 2, '<freespeed type="scaleFactor" value="0.5"/>'),
        (29400, 2, '<freespeed type="absolute" value="30"/>'),
        (29200, 5, '<lanes type="absolute" value="0.5"/>'),
    ]
    return "".join(
        f'<networkChangeEvent startTime="{clock(time)}"><link refId="{link}"/>{change}</networkChangeEvent>'
        for time, link, change in changes
    )


def ring_town(folder, seed, changes, **qsim):
    random = np.random.default_rng(seed)
    write(folder / "network.xml", "network", ring_network(random))
    write(folder / "schedule.xml", "transitSchedule", schedule(random))
    write(folder / "plans.xml", "population", "".join(person(name, random) for name in range(400)))
    write(folder / "changes.xml", "networkChangeEvents", change_events())
    types = vehicle_type("car", 40, 1) + vehicle_type("freight", 12, 3.5) + vehicle_type("bicycle", 4.2, 0.25)
    write(folder / "vehicles.xml", "vehicleDefinitions", types)
    buses = vehicle_type("A", 15, 2.5, 8, 2.5, 0.4) + vehicle_type("B", 20, 1.5, 20, 0.7, 1.6, "parallel")
    buses += "".join(f'<vehicle id="{line}{k}" type="{line}"/>' for line in "AB" for k in range(2))
    write(folder / "buses.xml", "vehicleDefinitions", buses)
    scoring = "".join(
        parameter_set("activityParams", activityType=kind, typicalDuration="10:00:00")
        for kind in ("home", "work")
    )
    scoring += "".join(
        parameter_set("modeParams", mode=mode, constant=-0.3)
        for mode in ("car", "freight", "bicycle", "pt", "walk")
    )
    modes = "car,freight,bicycle"
    variant = {"timeVariantNetwork": "true", "inputChangeEventsFile": "changes.xml"} if changes else {}
    modules = [
        module("network", inputNetworkFile="network.xml", **variant),
        module("plans", inputPlansFile="plans.xml"),
        module("vehicles", vehiclesFile="vehicles.xml"),
        module("transit", useTransit="true", transitScheduleFile="schedule.xml", vehiclesFile="buses.xml"),
        module("planscalcroute", networkModes=modes),
        module("travelTimeCalculator", separateModes="false"),
        module(
            "qsim",
            mainMode=modes,
            vehiclesSource="modeVehicleTypesFromVehiclesData",
            endTime="20:00:00",
            **qsim,
        ),
        module(
            "planCalcScore",
            parameter_set("scoringParameters", scoring, waitingPt=-11, utilityOfLineSwitch=-0.7),
        ),
    ]
    write(folder / "config.xml", "config", "".join(modules))
    return folder / "config.xml"


@pytest.mark.parametrize(
    ("seed", "changes", "qsim"),
    [
        (1, True, {"storageCapacityFactor": 0.3, "insertingWaitingVehiclesBeforeDrivingVehicles": "false"}),
        (3, False, {"trafficDynamics": "withHoles", "storageCapacityFactor": 0.3, "stuckTime": 60}),
    ],
)
def test_each_person_of_a_mixed_town_scores_as_in_matsim(referee, tmp_path, seed, changes, qsim):
    config = ring_town(tmp_path, seed, changes, **qsim)
    day = traffic.simulate(config)
    assert np.nanmax(day.leg_waits) > 300  # Full buses leave people behind.
    assert day.score == pytest.approx(scores_of(referee(config)), abs=1e-6)


@pytest.mark.parametrize(
    ("seed", "qsim"), [(2, {"linkDynamics": "PassingQ"}), (4, {"trafficDynamics": "kinematicWaves"})]
)
def test_a_mixed_town_goes_as_in_matsim_with_passing_and_with_waves(referee, tmp_path, seed, qsim):
    """Vehicles that are ready in the same second may swap places, so only the means agree."""
    config = ring_town(tmp_path, seed, False, **qsim)
    verdict = referee(config)
    day = traffic.simulate(config)
    assert day.mean_trip_min == pytest.approx(verdict["mean_trip_min"], rel=0.01)
    assert day.mean_score == pytest.approx(verdict["mean_score"], abs=0.05)


@pytest.mark.parametrize(
    ("config", "plans", "dynamics", "score_within"),
    [
        ("siouxfalls/config.xml", "matsim-result/plans.xml.gz", None, 0.02),
        ("pt-tutorial/config.xml", None, None, 0.001),
        ("freight/config.xml", None, None, 0.3),
        ("freight/config.xml", None, "kinematicWaves", 0.3),
        ("mixed-traffic/config-with-mode-vehicles.xml", None, None, 0.001),
    ],
)
def test_a_day_goes_as_in_matsim(shared, referee, tmp_path, config, plans, dynamics, score_within):
    config = shared / "data/matsim" / config
    if dynamics:
        config = (
            shutil.copytree(config.parent, tmp_path / "copy", copy_function=shutil.copyfile) / config.name
        )
        qsim = '<module name="qsim">'
        config.write_text(config.read_text().replace(qsim, qsim + params(trafficDynamics=dynamics)))
    verdict = referee(config, *(["--plans", config.parent / plans] if plans else []))
    day = traffic.simulate(Path(verdict["out"], "matsim"))  # The output folder has MATSim's own routes.
    assert day.scenario.settings.dynamics == (dynamics or traffic.load(config).settings.dynamics)
    assert day.mean_trip_min == pytest.approx(verdict["mean_trip_min"], rel=0.01)
    assert day.mean_score == pytest.approx(verdict["mean_score"], abs=score_within)
    assert len(day.trip_seconds) - day.unfinished_trips == verdict["trips"]
    assert day.summary["mode_shares"].get("pt", 0) == pytest.approx(verdict["share_pt"], abs=0.001)


@pytest.mark.parametrize(
    ("name", "plans"), [("pt-tutorial", "population.xml"), ("siouxfalls", "plans.xml.gz")]
)
def test_unrouted_transit_goes_as_in_matsim(shared, referee, name, plans):
    folder = shared / "data/matsim" / name
    verdict = referee(folder / "config.xml", "--plans", folder / plans)
    day = traffic.simulate(traffic.load(folder, plans=folder / plans))
    assert day.mean_trip_min == pytest.approx(verdict["mean_trip_min"], rel=0.05)
    assert day.mean_score == pytest.approx(verdict["mean_score"], abs=0.3)
