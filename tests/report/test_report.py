import io
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from lxml import html

from kineplan import InputError, report, traffic
from kineplan.report.charts import Bars, Lines
from kineplan.traffic.builtin import daily_tours
from kineplan.traffic.model.parameters import ActivityScoring, Settings

NASTY = """</script><b id="x">'&amp;$\\frac{$ <!--"""
SLIDE = "{{const s = document.querySelector('input'); s.value = {}; s.dispatchEvent(new Event('input'))}}"
PICTURE = "document.querySelector('canvas').toDataURL()"
FIGURES = ["map", "volumes", "changes", "gains", "heat", "timing", "convergence"]


@pytest.fixture(scope="module")
def planned():
    return traffic.plan("synthtown", epochs=4)


def chart(page, name, number=0):
    return next(section for section in page.sections if section.name == name).charts[number]


def show(browser, page, folder, **options):
    page.save(folder / "page.html")
    browser.open(folder / "page.html", **options)


def draw_all(page):
    for figure in page.figures().values():
        figure.savefig(io.BytesIO(), dpi=30)


def point_at_link(browser, link):
    place = f"""drawn.then((charts) => {{
        const map = charts.find(Boolean), box = map.panes[0].canvas.getBoundingClientRect();
        const [x0, y0, x1, y1] = map.place({link}, 0);
        return [box.left + (x0 + x1) / 2, box.top + (y0 + y1) / 2];
    }})"""
    return browser.point(*browser.run(place))


def test_the_answer_comes_first(planned):
    first = html.fromstring(report.page(planned).html()).find(".//section")
    rows = [[cell.text for cell in row] for row in first.iter("tr")]
    assert rows[0][1:] == ["Mean trip (min)", "Unfinished trips", "On time", "Mean score"]
    assert rows[2][:2] == [
        "After, 5 minutes off schedule",
        f"{planned.expected.headline['mean_trip_min']:.1f}",
    ]
    assert rows[3] == ["Before, punctual", "100.1", "0", "56.4%", "93.87"]
    assert rows[-1][:2] == ["Bound: each person alone on the roads", "27.0"]


def test_an_equilibrium_is_called_one():
    page = report.page(traffic.plan("grid-3-50", objective="user", epochs=2))
    assert list(chart(page, "map").layers)[:2] == ["Before", "Equilibrium"]


def test_the_papers_figures_show_the_day(planned):
    page = report.page(planned)
    routes = chart(page, "volumes")
    before = chart(page, "heat")
    after = chart(page, "heat", 1)
    assert routes.series["Before"][routes.categories.index("via 6")] == routes.series["After"].sum() == 2000
    assert before.rows[np.argmax(before.values.sum(axis=1))] in ("6", "15")
    assert before.marks["Due at"] == 9 * 3600
    assert before.marks["Last arrival"] == planned.before.arrival[1::3].max()
    assert before.marks["Last arrival"] > 11 * 3600 > after.marks["Last arrival"]
    assert chart(page, "gains").series["Persons"].sum() == 2000


def test_figures_hold_the_same_data(planned):
    page = report.page(planned)
    assert page.figure_names == FIGURES
    line = page.figure("convergence").axes[0].lines[0]
    np.testing.assert_array_equal(line.get_ydata(), planned.history["mean_score"][1:])
    with pytest.raises(InputError, match="It has map, volumes"):
        page.figure("nothing")
    with pytest.raises(TypeError, match="not a str"):
        report.page("synthtown")


def test_python_writes_the_files_of_the_command(cli, tmp_path):
    assert cli("simulate", "--out", tmp_path / "command").status == 0
    report.write(traffic.simulate(), tmp_path / "python")
    command, python = ({f.name: f for f in (tmp_path / name).iterdir()} for name in ("command", "python"))
    assert command.keys() == python.keys()
    assert command["report.html"].read_bytes() == python["report.html"].read_bytes()


def test_a_page_needs_no_matplotlib_and_traffic_no_report():
    script = """
import sys
from kineplan import traffic
day = traffic.simulate()
assert "kineplan.report" not in sys.modules
from kineplan import report
report.page(day).html()
assert "matplotlib" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_notebook_gets_the_whole_page(planned):
    page = report.page(planned)
    assert html.fromstring(page._repr_html_()).find(".//iframe").get("srcdoc") == page.html()


def test_the_map_follows_the_slider_the_buttons_and_the_mouse(browser, planned, tmp_path):
    page = report.page(planned)
    show(browser, page, tmp_path)
    minutes = planned.before.links["delay_hours"][14] * 60 / 2000
    tip = point_at_link(browser, 14)
    assert tip.startswith("Link 15, Whole day\n5,000 m, 100 km/h, room for 410 cars an hour")
    assert f"Before. Minutes lost per car: {minutes:.1f}. Cars: 2,000" in tip
    pictures = {browser.run(PICTURE)}
    frame = chart(page, "map").frames.index("15:00–15:15")
    for action in (
        SLIDE.format(frame),
        "document.querySelectorAll('.choice button')[1].click()",
        "document.querySelector('[title=\"Zoom out\"]').click()",
    ):
        browser.run(action)
        pictures.add(browser.run(PICTURE))
    for kind, x in (("mousePressed", 300), ("mouseMoved", 330), ("mouseReleased", 330)):
        browser.call("Input.dispatchMouseEvent", type=kind, x=x, y=1000, button="left")
    browser.run("null")
    assert len(pictures | {browser.run(PICTURE)}) == 5
    assert "15:00–15:15" in (tip := point_at_link(browser, 14))
    assert "Before. Minutes lost per car: 0. Cars: 0" in tip
    assert browser.complaints == []
    assert browser.requests == [(tmp_path / "page.html").as_uri()]


def test_berlin(browser, shared, tmp_path):
    page = report.page(traffic.plan(shared / "data/matsim/berlin", epochs=1))
    show(browser, page, tmp_path)
    assert (tmp_path / "page.html").stat().st_size < 5e6
    whole_day = browser.run(PICTURE)
    browser.run(SLIDE.format(12))
    assert browser.run("document.querySelector('output').textContent") == chart(page, "map").frames[12]
    assert browser.run(PICTURE) != whole_day
    assert browser.complaints == []


def test_ids_and_names_stay_text(browser, tmp_path):
    town = traffic.synthtown(people=300)
    network = replace(town.network, link_ids=town.network.link_ids + NASTY)
    town = replace(town, name=NASTY, network=network, notes=(NASTY,))
    closed = traffic.edit(town, close="6" + NASTY)
    for result in (
        traffic.plan(town, epochs=1),
        traffic.diff({NASTY: town, "_b": closed}, epochs=0, seeds=2),
    ):
        page = report.page(result)
        show(browser, page, tmp_path)
        assert NASTY in browser.run("document.querySelector('h1').textContent")
        assert browser.run("document.querySelector('li').textContent") == NASTY
        browser.run("document.querySelector('canvas').scrollIntoView()")
        assert point_at_link(browser, 21).startswith(f"Link 22{NASTY}")
        assert "1</script><b" in browser.run("document.querySelector('#heat svg').textContent")
        assert browser.run("document.querySelectorAll('b').length") == 0
        assert browser.complaints == []
        draw_all(page)


def odd_scenarios():
    town = traffic.synthtown(people=1)
    stay = {"links": np.zeros((2, 2), int), "end_time": [0, np.nan]}
    point = replace(town.network, node_x=np.zeros(15), node_y=np.zeros(15))
    return {
        "one person, all nodes at one point": replace(town, network=point),
        "nobody arrives": replace(town, settings=Settings(end_time=6 * 3600 + 60)),
        "nobody leaves": replace(town, settings=Settings(end_time=60)),
        "nobody drives": daily_tours("still", town.network, {"a": ActivityScoring(3600)}, ("a", "a"), **stay),
    }


@pytest.mark.parametrize("name", odd_scenarios())
def test_odd_days_draw_cleanly_on_a_phone(browser, name, tmp_path):
    city = odd_scenarios()[name]
    results = traffic.plan(city, epochs=1), traffic.diff({"a": city, "b": city}, epochs=0, seeds=2)
    for result in (results[0].before, *results):
        show(browser, report.page(result), tmp_path, width=400)
        assert browser.complaints == []
        assert browser.run("/NaN|nan|undefined|Infinity/.exec(document.body.innerText)") is None
        assert browser.run("document.documentElement.scrollWidth") <= 400
    draw_all(report.page(results[0]))


def test_gaps_bands_marks_and_error_bars(browser, tmp_path):
    y = np.array([1, np.nan, 3, 4])
    lines = Lines("L", range(4), {"a": y, "b": -y}, bands={"a": (y - 1, y + 1)}, marks={"now": 2})
    bars = Bars("B", list("wxyz"), {"a": y}, errors={"a": y / 2})
    page = report.Page("T", "", [report.Section("s", "S", "", [lines, bars])])
    show(browser, page, tmp_path)
    right, top = browser.run(
        "(b => [b.right, b.top])(document.querySelectorAll('svg')[1].getBoundingClientRect())"
    )
    assert browser.point(right - 40, top + 100) == "z\na: 4 ± 2"
    assert browser.run("document.querySelector('path').getAttribute('d').split('M').length") == 3
    assert browser.complaints == []
    draw_all(page)
