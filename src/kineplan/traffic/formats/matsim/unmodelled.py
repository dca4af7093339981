"""What a config asks of MATSim that would change this scenario's day, and that is not modelled here."""

from collections.abc import Iterator

import numpy as np

from kineplan.errors import InputError
from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.matsim.config import Config
from kineplan.traffic.formats.matsim.steps import NO_LEG, Steps
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.plans import CAR

_FIXED = [  # A module, a parameter, the value that is modelled, and what happens instead.
    ("controller", "mobsim", "qsim", "the day runs by the rules and settings of qsim"),
    ("qsim", "trafficDynamics", "queue", "links are plain queues, and a freed space is free at once"),
    ("qsim", "vehicleBehavior", "teleport", "a car is always where its driver is"),
    ("qsim", "useLanes", "false", "each link is one queue"),
    (
        "qsim",
        "nodeTransitionLogic",
        "emptyBufferAfterBufferRandomDistribution_dontBlockNode",
        "it is the default",
    ),
    ("signalsystems", "usesignalsystems", "false", "there are no signals"),
]


def unmodelled(config: Config, steps: Steps, network: Network) -> Iterator[str]:
    """A note for each such setting."""
    qsim = config["qsim"]
    used = {steps.modes[mode] for mode in np.unique(steps.mode[steps.legs])}
    for module, name, modelled, instead in _FIXED:
        if (value := config[module].text(name, modelled)).lower() != modelled.lower():
            yield f"{module}.{name} = {value} is not modelled: {instead}."
    if qsim.time("timeStepSize", 1) != 1:
        yield f"qsim.timeStepSize = {qsim.text('timeStepSize')} is not modelled: a step is one second."
    queued = qsim.names("mainMode", "car")
    if "car" in used - queued:
        yield "qsim.mainMode lacks car, which MATSim would teleport: here cars queue."
    if others := sorted(queued & used - {"car"}):
        yield f"qsim.mainMode has {', '.join(others)}: those legs are teleported, and take no road space."
    if config["transit"].flag("useTransit"):
        has_riders = used & config["transit"].names("transitModes", "pt")
        riders = " Transit legs are teleported, and their riders keep their times." if has_riders else ""
        yield f"transit.useTransit is not modelled: no bus or train takes road space.{riders}"
    vehicles = [*_vehicle_types(config, network)] if "car" in used else []
    yield from vehicles
    if (others or vehicles) and (order := qsim.text("linkDynamics", "FIFO")) != "FIFO":
        yield f"qsim.linkDynamics = {order} is not modelled: no vehicle passes another."
    routing = config["routing"]
    walks = routing.text("accessEgressType", "none") != "none" or routing.flag("insertingAccessEgressWalk")
    if walks and (count := np.sum((steps.mode == CAR) & ~steps.has_route)):
        yield f"Access and egress walks are not added to the {count:,} car legs that came with no route."
    endless = (steps.mode != NO_LEG) & np.isnan(steps.end_time) & np.isnan(steps.duration)
    if endless.any():
        what = "activities have no end time and no duration, so the legs after them never start"
        person = steps.ids[steps.person[endless.argmax()]]
        yield f"{endless.sum():,} {what}. The first is of person {person!r}."


def _vehicle_types(config: Config, network: Network) -> Iterator[str]:
    path = config["vehicles"].file("vehiclesFile")
    if path is None or config["qsim"].text("vehiclesSource", "defaultVehicle") == "defaultVehicle":
        return
    standard = "every car counts as one passenger car and drives at the link's speed"
    top = network.freespeed[network.car & np.isfinite(network.freespeed)].max(initial=0)
    special = []
    try:
        for kind in xmlfile.stream(path, ["vehicleDefinitions"], ["vehicleType", "vehicle"])[1]:
            given = {name: value for part in kind for name, value in part.items()}
            sizes = (xmlfile.number(given.get(name, "1")) for name in ("pce", "factor"))
            unusual = xmlfile.number(given.get("meterPerSecond")) < top or any(size != 1 for size in sizes)
            if unusual and given.get("networkMode", "car") == "car":
                special.append(kind.get("id", ""))
    except InputError:
        yield f"The vehicle types in {path.name} cannot be read: {standard}."
    if special:
        yield f"The vehicle types {', '.join(special[:5])} are not modelled: {standard}."
