"""OpenStreetMap's tag maxspeed: a number, or a code such as "RO:rural" for a country's general limit.

The codes have the values that OSMnx gives them, which it takes from OpenStreetMap's wiki.
"""

import re

from kineplan.traffic.formats.tabular.units import MILE

_MPH = MILE / 1000
_UNITS = {"mph": _MPH, "knots": 1.852, "": 1.0}
"""In km/h."""
_GENERAL_LIMITS: dict[str, dict[float, str]] = {
    "urban": {
        30: "BE-BRU PH",
        40: "AR",
        50: "AT BE-VLG BE-WAL BG CA-BC CA-MB CA-ON CA-QC CH CZ DE DK EE ES FI FR GR HU IT LT NO PT RO RS SE "
        "SI SK TR UA",
        60: "BY RU",
        65: "CA-AB",
        70: "UZ",
    },
    "rural": {
        70: "BE-BRU BE-VLG SE",
        75: "CA-QC",
        80: "CA-BC CA-ON CH DE DK FI FR NO PH RS",
        90: "BE-WAL BG BY CA-AB CA-MB CZ EE ES GR HU IT LT PT RO RU SI SK TR UA",
        100: "AT UZ",
        110: "AR",
    },
    "trunk": {90: "ES SK", 100: "AT CH FI PT RO RS", 110: "CZ GR HU IT SI TR UA", 120: "BE BG"},
    "motorway": {
        100: "CA-QC",
        110: "BY RU UZ",
        70 * _MPH: "GB UK",
        120: "BE CH DE ES FI FR PT",
        130: "AT CZ DK GR HU IT RO RS SI SK TR UA",
        140: "BG",
    },
    "living_street": {10: "RS", 15: "DE", 20: "BE BG BY CZ ES HU RU SK TR UA", 30: "UZ"},
    "bicycle_road": {30: "AT DE"},
    "cyclestreet": {30: "BE"},
    "pedestrian_zone": {20: "CZ"},
    "express": {100: "JP PH"},
    "urban:primary": {60: "AR"},
    "urban:secondary": {60: "AR"},
    "urban_motorway": {80: "CZ"},
    "urban_trunk": {80: "CZ"},
    "motorway_urban": {90: "SK"},
    "nsl": {60: "JP", 80: "CA-SK"},
    "nsl_restricted": {30 * _MPH: "GB UK"},
    "nsl_single": {60 * _MPH: "GB UK"},
    "nsl_dual": {70 * _MPH: "GB UK"},
}
"""By kind of road and km/h, the countries and regions that have this limit."""
_CODES = {
    f"{country}:{kind}".lower(): speed
    for kind, limits in _GENERAL_LIMITS.items()
    for speed, countries in limits.items()
    for country in countries.split()
} | {"walk": 5.0}


def speed_limit(tag: object) -> float | None:
    """The least limit in a tag or a list of tags, in km/h. None if there is none, as for "signals"."""
    text = str(tag).lower()
    limits = [_CODES[word] for word in re.findall(r"[a-z][a-z:_-]*", text) if word in _CODES]
    for british, value, unit in re.findall(r"((?:gb|uk):zone:?)?(\d+(?:\.\d+)?) ?(mph|knots)?", text):
        limits.append(float(value) * (_MPH if british else _UNITS[unit]))
    return min(limits, default=None)
