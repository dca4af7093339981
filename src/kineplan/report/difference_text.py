"""The answer of `diff` in words: what was changed, what it costs, when, and where the traffic goes."""

from dataclasses import replace

import numpy as np

from kineplan.report.appraisal import winners_sentence, with_margin
from kineplan.report.charts import clock, counted, in_words
from kineplan.report.headlines import MEASURES, WHOLE, Measure
from kineplan.report.modes import shift_sentence
from kineplan.report.places import street_name
from kineplan.report.streets import Street, gaining_streets
from kineplan.traffic.whatif.difference import Difference
from kineplan.traffic.whatif.outcomes import Estimate

_NAMED = 3
"""The most streets, links or edits that a sentence names."""
_LINK_EDITS = ("Closed to ", "Link ", "Also changed: ")
"""How those edits begin that `changed_links` finds too."""


def streets_of(result: Difference, case: str, sign: int, most: int) -> list[Street]:
    """The streets that gain most traffic in a `case` or, with a `sign` of -1, that lose most."""
    change, margin = (result.links[f"vol_car_{part}:{case}"].to_numpy() for part in ("change", "margin"))
    return gaining_streets(result.common.network, sign * change, margin, most)


def answer(result: Difference, case: str) -> str:
    """What a `case` does, against the reference."""
    changes = result.changes(case)
    hours = _amount(changes["trip_hours"], MEASURES["trip_hours"], "hours of travel")
    distance = _amount(changes["car_km"], MEASURES["car_km"], "car kilometres")
    cars, more = (result.links[name] for name in (f"vol_car:{result.reference}", f"vol_car_change:{case}"))
    # A few seeds may agree on a trifle, so a street must also gain more than random arrivals would give it.
    telling = (more > np.sqrt(1 + cars)).to_numpy()
    streets = [street.name for street in streets_of(result, case, 1, _NAMED) if telling[street.peak]]
    moves = f", and traffic grows most on {in_words(streets)}" if streets else ""
    text = f"{_subject(result, case)} {hours} and {distance} {_period(result, case)}{moves}."
    benefit = changes["user_benefit"]
    if abs(benefit.mean) >= 0.5 and not abs(benefit.mean) <= benefit.margin:
        worth = with_margin(WHOLE, Estimate(abs(benefit.mean), benefit.margin))
        text += f" Travellers {'gain' if benefit.mean > 0 else 'lose'} {worth} in the scenario's money"
        revenue = changes["revenue"]
        paid = f", and revenue changes by {with_margin(WHOLE, revenue, '+')}"
        text += f"{paid}." if abs(revenue.mean) >= 0.5 else "."
    return " ".join([text, *_mode_shift(result, case), *winners_sentence(result, case)])


def _mode_shift(result: Difference, case: str) -> list[str]:
    """A sentence on the mode whose share changes most, beyond its margin."""
    old = result.means(result.reference)
    new = result.means(case)
    shares = {
        name.removeprefix("share_"): (old[name].mean, new[name].mean)
        for name, change in result.changes(case).items()
        if name.startswith("share_") and not abs(change.mean) <= change.margin
    }
    return shift_sentence(shares)


def _subject(result: Difference, case: str) -> str:
    """Such as "Closing Harding (2 links) brings"."""
    pair = replace(result, days={name: result.days[name] for name in (result.reference, case)})
    network = pair.common.network
    verbs = {"Closed": "closing", "New": "opening", "Changed": "changing"}
    deeds = []
    for kind, links in pair.changed_links().items():
        ids = network.link_ids[links]
        streets = [street_name(network, link) for link in ids]
        names = list(dict.fromkeys(name or f"link {link}" for name, link in zip(streets, ids, strict=True)))
        size = counted(len(links), "link")
        place = in_words(names) + (f" ({size})" if any(streets) else "")
        deeds.append(f"{verbs[kind]} {place if len(names) <= _NAMED else size}")
    # Other edits have only their record. That of a closure also counts the legs that go round it.
    edits = [
        edit.removesuffix(".")
        for edit in result.edits(case)
        if not (deeds and (edit.startswith(_LINK_EDITS) or "fastest way round" in edit))
    ]
    if deeds and not edits and len(result.days) == 2 and _searched_alike(result, case):
        text = in_words(deeds)
        return f"{text[0].upper()}{text[1:]} brings"
    parts = [*deeds, *(edit[0].lower() + edit[1:] for edit in edits)]
    what = "; ".join(parts[:_NAMED] + ["and more"] * (len(parts) > _NAMED))
    return f"Against “{result.reference}”, “{case}”{f' ({what})' if what else ''} brings"


def _searched_alike(result: Difference, case: str) -> bool:
    """Whether the changed links are all that sets a case apart, as far as the result can tell."""
    old, new = (result.days[name].scenario for name in (result.reference, case))
    same_options = result.options.get(case) == result.options.get(result.reference)
    return same_options and len(old.population) == len(new.population) and bool(result.edits(case))


def _amount(change: Estimate, show: Measure, unit: str) -> str:
    if not np.isfinite(change.mean) or (change.mean == 0 and not change.margin > 0):
        return f"no change in {unit}"
    if abs(change.mean) <= change.margin:
        return f"no clear change in {unit} ({with_margin(show, change, '+')})"
    size = with_margin(show, Estimate(abs(change.mean), change.margin))
    return f"{size} {'more' if change.mean > 0 else 'fewer'} {unit}"


def _period(result: Difference, case: str) -> str:
    """When the trips set out, as the two scenarios give them."""
    cities = [result.days[name].scenario for name in (result.reference, case)]
    times = np.concatenate([city.plans.end_time[city.population.trips[0]] for city in cities])
    # A trip after an activity of a set duration has no time of its own.
    if not len(times) or not np.isfinite(times).all() or np.ptp(times) > 12 * 3600:
        return "over the whole day"
    first = clock(300 * np.floor(times.min() / 300))
    last = clock(300 * np.ceil(times.max() / 300))
    return f"for the trips of {first}" + ("" if first == last else f" to {last}")
