"""The output folder of a MATSim run, as a scenario.

Its config still names the run's inputs, which are seldom at hand. The folder has its own copy of each, and
the plans with which the run ended.
"""

from pathlib import Path

CONFIG = "output_config.xml"
PLANS = "output_plans.xml.gz"
_OUTPUTS = {
    ("network", "inputNetworkFile"): ["network"],
    ("network", "inputChangeEventsFile"): ["change_events"],
    ("plans", "inputPlansFile"): ["plans"],
    ("plans", "inputPersonAttributesFile"): ["personAttributes"],
    ("facilities", "inputFacilitiesFile"): ["facilities"],
    ("households", "inputFile"): ["households"],
    ("vehicles", "vehiclesFile"): ["vehicles", "allVehicles"],
    ("transit", "transitScheduleFile"): ["transitSchedule"],
    ("transit", "vehiclesFile"): ["transitVehicles"],
    ("counts", "inputCountsFile"): ["counts"],
    ("roadpricing", "tollLinksFile"): ["toll"],
}
_INPUT_SYSTEMS = {
    "network": "inputCRS",
    "plans": "inputCRS",
    "facilities": "inputCRS",
    "transit": "inputScheduleCRS",
}


def values_of_run(config: Path) -> dict[tuple[str, str], str]:
    """By module and parameter, what points a run's config at its outputs. Other configs need nothing."""
    if not config.name.endswith(CONFIG):
        return {}
    prefix = config.name.removesuffix(CONFIG)
    values = {}
    for (module, name), stems in _OUTPUTS.items():
        files = (f"{prefix}output_{stem}.xml{ending}" for stem in stems for ending in (".gz", ".zst", ""))
        if file := next((each for each in files if (config.parent / each).is_file()), None):
            values[module, name] = file
            if module in _INPUT_SYSTEMS:  # Outputs are in the run's own system.
                values[module, _INPUT_SYSTEMS[module]] = "null"
    return values
