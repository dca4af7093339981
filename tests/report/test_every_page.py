"""What holds for the page of each kind of result."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kineplan import kinetics, report, swarm, traffic
from kineplan.report.kinetics import moments_figure
from kineplan.report.swarm import figure

QUIET = {"threads": 1, "progress": False}
MISWRITTEN = "|".join(
    [
        r"(?<![\d.,])1 (are|have|lose|win|links|persons|trips|counts|stations|iterations)\b",
        r"(±\s|[+−])0(\.0+)?(?![.,\d])",
        r"\bnan\b|NaN|undefined|Infinity",
    ]
)


@pytest.fixture(scope="module")
def town():
    return traffic.grid(3, 120)


@pytest.fixture(scope="module")
def day(town):
    return traffic.simulate(town)


@pytest.fixture(scope="module")
def calibrated(town, day):
    """Half as many cars again were counted, on five links."""
    links = day.links.nlargest(5, "vol_car")
    counts = pd.DataFrame(
        {"link": links["link"], "start": "0:00", "end": "24:00", "volume": 1.5 * links["vol_car"]}
    )
    return traffic.calibrate(town, counts=counts, count_scale=1, demand=True, iterations=10, **QUIET)


@pytest.fixture(scope="module")
def results(town, day, calibrated):
    link = day.links["vol_car"].argmax()
    toll = traffic.LinkWindows(np.array([link]), np.array([0.0]), np.array([86400.0]), np.array([2.0]))
    scores = dict.fromkeys(("equilibrium", "tolled", "optimum"), day.mean_score)
    closed = traffic.edit(town, close=town.network.link_ids[link], move_activities=True)
    cases = {"today": town, "closed": closed, "more": traffic.edit(town, demand=1.2)}
    probes = traffic.sample_probes(day, 0.3)
    return {
        "simulate": day,
        "counts": calibrated.before,
        "calibrate": calibrated,
        "plan": traffic.plan(town, epochs=1, **QUIET),
        "run": traffic.run(town, iterations=1, **QUIET),
        "diff": traffic.diff(cases, epochs=0, seeds=1, **QUIET),
        "tolls": traffic.TollResult(toll, day, day, day, scores, settled=True),
        "compare": traffic.compare(town, methods=["baseline", "skm"], epochs=1, seeds=1, **QUIET),
        "track": traffic.track(town, probes, probe_share=0.3, until=8 * 3600, progress=False),
        "steer": traffic.SteerResult(day, day, day, day, toll, {}, {"probe_share": 0.1, "compliance": 1}),
    }


OPENINGS = {
    "simulate": r"The mean trip takes [\d.]+ minutes",
    "counts": r"The mean trip .* The day matches \d+% of the traffic counts",
    "calibrate": r"At the 1 station that took no part in the fit, the error (goes|stays)",
    "plan": r"With the new plans, the mean trip .* Of 120 persons, \d+ (is|are) better off",
    "run": r"As people adapt, the mean trip (goes|stays)",
    "diff": r"Against “today”, “closed” \(closing link \d+.* hours of travel .* “more” .* of travel",
    "tolls": r"With tolls on 1 link, the mean trip stays",
    "compare": r"The method “\w+” does best, with a mean score of",
    "track": r"At 08:00, about \d+ vehicles? (is|are) on the road \(\d+ to \d+\)",
    "steer": r"An incident began on link \d+ at 00:00, and the controller did not notice it",
}


@pytest.mark.parametrize("kind", OPENINGS)
def test_it_opens_with_its_answer_and_fits_a_phone(browser, results, kind, tmp_path):
    page = report.page(results[kind])
    assert re.match(OPENINGS[kind], page.sections[0].text, re.DOTALL)
    assert page.sections[0].method
    page.save(tmp_path / "page.html")
    browser.open(tmp_path / "page.html", width=390, touch=True)
    assert re.search(MISWRITTEN, browser.run("document.body.innerText")) is None
    assert browser.run("document.documentElement.scrollWidth") == 390
    assert browser.run("[...document.querySelectorAll('.table')].every(t => t.scrollWidth <= t.clientWidth)")
    assert browser.run("[...document.querySelectorAll('svg, canvas')].every(chart => chart.tabIndex === 0)")
    assert browser.complaints == []


def test_a_stations_row_agrees_with_the_counts_and_leads_to_its_link(browser, calibrated, tmp_path):
    day = calibrated.before
    report.page(day).save(tmp_path / "page.html")
    browser.open(tmp_path / "page.html")
    row = "document.querySelector('#counts [data-links]').parentNode"
    link, counted, simulated, _ = browser.run(f"[...{row}.cells].map(cell => cell.textContent)")
    worst = day.count_fit.table.nlargest(1, "geh").iloc[0]
    assert [link, counted, simulated] == [
        worst["link"],
        f"{worst['counted']:.0f}",
        f"{worst['simulated']:.0f}",
    ]
    browser.run(f"{row}.querySelector('button').click()")
    reading = browser.run("document.querySelector('#count_map .reading').textContent")
    assert reading.startswith(f"Link {link}, ") and f"Vehicles counted: {counted}" in reading


def test_figures_of_kinetics_and_swarm_open_with_their_answer():
    model = kinetics.read_model(Path(__file__).parents[2] / "examples/kinetics/sir.txt")
    runs = kinetics.simulate(model, 5, runs=20)
    found = re.match(r"At time 5, (\w+) is ([\d.,]+) ± ", moments_figure(runs).get_suptitle())
    mean = runs.counts[:, -1, runs.moments.names.index(found[1])].mean()
    assert float(found[2].replace(",", "")) == pytest.approx(mean, rel=0.005)
    episodes = swarm.simulate(swarm.load_problem("firemen"), episodes=1)
    assert (
        figure(episodes)
        .get_suptitle()
        .startswith(f"firemen: the mean cost of 1 episode is {episodes.mean_cost:.5g}. ")
    )
