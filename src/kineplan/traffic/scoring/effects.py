"""Refusing tolls and incidents that could change nothing.

Such a run would only seem to answer its question.
"""

import numpy as np

from kineplan.errors import InputError
from kineplan.traffic.base.arrays import Flags
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.windows import LinkWindows


def refuse_idle_tolls(scenario: Scenario, tolls: LinkWindows) -> None:
    """Raise if `tolls` has entries, but nobody in the scenario could mind any of them."""
    if not len(tolls.link):
        return
    if not any(scoring.utility_of_money for scoring in scenario.scoring):
        raise InputError(
            f"The tolls would have no effect: in {scenario.name} money is worth nothing. "
            "Set marginalUtilityOfMoney above 0."
        )
    on_roads = scenario.network.open_to_any(scenario.settings.main_modes)[tolls.link]
    if not (on_roads & _within_day(scenario, tolls) & (tolls.value != 0)).any():
        raise InputError(
            "The tolls would have no effect: none charges anything on an open link within the simulated day. "
            "Check their links and times."
        )


def refuse_idle_incidents(scenario: Scenario, incidents: LinkWindows) -> None:
    """Raise if one of `incidents` could hold nobody up, or if none changes a capacity."""
    in_use = scenario.network.open_to_any(scenario.settings.main_modes)
    if scenario.timetable:
        in_use[scenario.timetable.links] = True
    causes = {
        "no vehicle may use the link": ~in_use[incidents.link],
        "it is outside the simulated day": ~_within_day(scenario, incidents),
        "it leaves the whole capacity": np.full(len(incidents.link), (incidents.value == 1).all()),
    }
    for cause, idle in causes.items():
        if idle.any():
            link = scenario.network.link_ids[incidents.link[idle.argmax()]]
            raise InputError(
                f"The incident on link {link!r} would have no effect: {cause}. Correct or remove it."
            )


def _within_day(scenario: Scenario, windows: LinkWindows) -> Flags:
    return (windows.start <= scenario.settings.end_time) & (windows.end > scenario.settings.start_time)
