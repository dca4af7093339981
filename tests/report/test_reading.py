"""A page can be read by touch, by the keyboard alone, on paper, and in dark and high-contrast modes."""

import re
from dataclasses import replace

import numpy as np
import pytest
from pyproj import Geod, Transformer

from kineplan import report, traffic
from kineplan.traffic.model.attributes import STRING, Attributes
from kineplan.traffic.model.network import NetworkAttributes

DARK = {"prefers-color-scheme": "dark"}
READING = "document.querySelector('.reading').textContent"
TIP = "tip.hidden ? null : tip.textContent"


@pytest.fixture(scope="module")
def compared():
    """A grid in Berlin's UTM zone, with two named streets."""
    city = traffic.grid(6, 400)
    network = city.network
    streets = {0: ("name", "Müllerstraße"), 1: ("name", "Müllerstraße"), 50: ("osm:way:name", "<b>Ring</b>")}
    names = {network.link_ids[i]: Attributes([(key, STRING, name)]) for i, (key, name) in streets.items()}
    place = {"node_x": network.node_x + 390e3, "node_y": network.node_y + 5820e3, "crs": "EPSG:25833"}
    city = replace(city, network=replace(network, attributes=NetworkAttributes(links=names), **place))
    busiest = network.link_ids[np.bincount(city.plans.legs.route_links).argmax()]
    closed = traffic.edit(city, close=busiest, move_activities=True)
    return traffic.diff({"today": city, "closed": closed}, epochs=0, seeds=2, jitter=5)


@pytest.fixture(scope="module")
def page(compared, tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "page.html"
    report.page(compared).save(path)
    return path


def of_map(browser, expression):
    return browser.run(f"drawn.then((charts) => (map => {expression})(charts.find(Boolean)))")


def box(browser, selector):
    return browser.run(f"document.querySelector('{selector}').getBoundingClientRect().toJSON()")


def test_by_touch(browser, compared, page):
    browser.open(page, width=390, touch=True)
    assert browser.run("document.documentElement.scrollWidth") == 390
    assert browser.run("[...document.querySelectorAll('.table')].every(t => t.scrollWidth <= t.clientWidth)")
    browser.run("document.querySelector('.Map').scrollIntoView()")
    slider = box(browser, "[type=range]")
    assert slider["width"] > 300 and slider["height"] >= 44
    browser.touch([(slider["right"] - 100, slider["y"] + 22)])
    assert of_map(browser, "map.frame") > 0
    browser.touch([(slider["x"] + 2, slider["y"] + 22)])

    canvas = box(browser, "canvas")
    x, y = canvas["x"] + 170, canvas["y"] + 150
    scrolled = browser.run("scrollY")
    north, scale = of_map(browser, "[map.y, map.scale]")
    browser.touch(*([(x, y + down)] for down in (0, 20, 40)))
    assert of_map(browser, "map.y") == pytest.approx(north + 40 / scale)
    browser.touch(*([(x - half, y), (x + half, y)] for half in (40, 60, 80)))
    assert of_map(browser, "map.scale") == pytest.approx(2 * scale)
    assert (browser.run("scrollY"), browser.run("visualViewport.scale"), browser.run(READING)) == (
        scrolled,
        1,
        "",
    )

    x0, y0, x1, y1 = of_map(browser, "(map.reset(), map.place(50, 4))")
    browser.touch([(canvas["x"] + (x0 + x1) / 2, canvas["y"] + (y0 + y1) / 2)])
    assert browser.run(READING).startswith(f"<b>Ring</b>, link {compared.scenario.network.link_ids[50]}")

    browser.run("document.querySelector('#timing svg').scrollIntoView()")
    browser.touch([(200, box(browser, "#timing svg")["y"] + 100)])
    assert re.fullmatch(r"\d\d:\d\d\ntoday: \d+\nclosed: \d+", browser.run(TIP))
    assert browser.complaints == []


def test_by_the_keyboard_alone(browser, compared, page):
    def tab_to(selector):
        for _ in range(60):
            browser.press("Tab")
            if browser.run(f"document.activeElement.matches('{selector}')"):
                return
        pytest.fail(f"Tab never reaches {selector}.")

    browser.open(page)
    tab_to("canvas")
    east, scale = of_map(browser, "[map.x, map.scale]")
    browser.press("ArrowRight", "+")
    assert of_map(browser, "[map.x, map.scale]") == pytest.approx([east + 40 / scale, 1.6 * scale])
    browser.press("Enter")
    assert "Change in cars" in browser.run(READING)
    browser.press("Escape", "n")
    closed = compared.scenario.network.link_ids[compared.changed_links()["Closed"][0]]
    assert f"ink {closed}, Whole day" in browser.run(READING)

    tab_to("#volumes svg")
    bars = next(each for each in report.page(compared).sections if each.name == "volumes").charts[0]
    assert browser.run(TIP).startswith(f"{bars.categories[0]}\n")
    browser.press("ArrowRight")
    assert browser.run(TIP).startswith(f"{bars.categories[1]}\nclosed: {bars.series['closed'][1]:g}")
    tab_to("#heat svg")
    first = browser.run(TIP)
    browser.press("ArrowDown")
    assert browser.run(TIP).split(",")[0] != first.split(",")[0]
    tab_to("#timing svg")
    first = browser.run(TIP)
    browser.press("End")
    assert browser.run(TIP) > first
    assert browser.complaints == []


def test_a_link_is_found_by_name_by_id_and_from_a_table(browser, compared, page):
    def search(text):
        browser.run("(field => (field.value = '', field.focus()))(document.querySelector('[type=search]'))")
        browser.call("Input.insertText", text=text)
        browser.press("Enter")
        return of_map(browser, "map.chosen")

    network = compared.scenario.network
    browser.open(page)
    assert search(" muller") == [0, 1]
    assert search("<i>nowhere") == [] and "“<i>nowhere”" in browser.run(READING)
    assert search(network.link_ids[50]) == [50]
    browser.run("document.querySelector('[data-links] button').click()")
    chosen = of_map(browser, "map.chosen")
    assert chosen and (compared.links["vol_car_change:closed"][chosen] > 0).all()
    assert browser.run("document.querySelectorAll('b, .reading i').length") == 0


def test_the_map_knows_its_place_and_its_scale(browser, compared, page):
    browser.open(page)
    of_map(browser, "map.move(200, -150)")
    x, y, metres = of_map(browser, "[map.axes[0] + map.x, map.axes[1] + map.y, map.metres]")
    east, north = Transformer.from_crs(25833, 4326, always_xy=True).transform([x, x + 1000], [y, y])
    assert f"{north[0]:.4f}° N, {east[0]:.4f}° E" in of_map(browser, "map.position.textContent")
    assert 1000 * metres == pytest.approx(Geod(ellps="WGS84").line_length(east, north), rel=0.005)
    assert browser.requests == [page.as_uri()]


def test_a_close_view_has_street_names_a_scale_and_a_locator(browser, page):
    browser.open(page)
    drawn = """{
        const pane = map.panes[0], write = pane.write, locator = pane.drawLocator, seen = [];
        pane.write = (text, ...place) => (seen.push(text), write.call(pane, text, ...place));
        pane.drawLocator = (colours) => (seen.push("locator"), locator.call(pane, colours));
        map.search("Ring");
        map.zoom(4);
        map.draw();
        return seen;
    }"""
    name, scale, locator = of_map(browser, drawn)
    assert (name, locator) == ("<b>Ring</b>", "locator") and re.fullmatch("[125]0+ m", scale)
    assert browser.complaints == []


def test_on_paper(browser, page):
    browser.open(page, width=390, media=DARK)
    # This runs after the page's own listener, and so sees what goes on the sheets.
    browser.run("""addEventListener("beforeprint", () => {
        const all = (selector) => [...document.querySelectorAll(selector)];
        const box = (node) => node.getBoundingClientRect(), edge = box(document.body);
        window.printed = {
            width: edge.width,
            paper: theme().paper,
            cut: all("td, svg, canvas").filter((node) => box(node).right > edge.right + 1).length,
            maps: all("canvas").map((canvas) => [box(canvas).top, canvas.width / canvas.clientWidth]),
        };
    })""")
    assert browser.call("Page.printToPDF", paperWidth=8.27, paperHeight=11.69)["data"].startswith("JVBER")
    printed = browser.run("printed")
    assert printed["width"] <= (210 - 2 * 12) / 25.4 * 96
    assert (printed["paper"], printed["cut"]) == ("rgb(255, 255, 255)", 0)
    assert printed["maps"][0] == printed["maps"][1] and printed["maps"][0][1] == 3
    assert browser.run("theme().paper") != printed["paper"]
    browser.call("Emulation.setEmulatedMedia", media="print")
    titled = "[...document.querySelectorAll('.choice, figcaption')].map(title => title.parentNode)"
    assert browser.run(f"{titled}.every(node => getComputedStyle(node).breakInside === 'avoid')")
    assert browser.complaints == []


def test_the_map_is_drawn_when_the_page_has_loaded(browser, page):
    """That is when a browser prints from the command line."""
    script = "addEventListener('load', () => (window.waiting = document.querySelector('.Map').inert))"
    added = browser.call("Page.addScriptToEvaluateOnNewDocument", source=script)
    browser.open(page)
    browser.call("Page.removeScriptToEvaluateOnNewDocument", **added)
    assert browser.run("waiting") is False


def contrast(*colours):
    """As WCAG 2 defines it."""
    rgb = np.array([re.findall(r"\d+", colour)[:3] for colour in colours], float) / 255
    light = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4) @ [0.2126, 0.7152, 0.0722]
    return (light.max() + 0.05) / (light.min() + 0.05)


@pytest.mark.parametrize("media", [{}, DARK, {"forced-colors": "active"}, DARK | {"forced-colors": "active"}])
def test_text_and_legends_stand_out(browser, page, media):
    browser.open(page, media=media)
    paper = browser.run("theme().paper")
    assert (contrast(paper, "rgb(0, 0, 0)") < 2) == ("prefers-color-scheme" in media)
    for selector, name in (
        ("svg text", "fill"),
        (".method", "color"),
        (".legend", "color"),
        ("th button", "color"),
    ):
        assert (
            contrast(paper, browser.run(f"getComputedStyle(document.querySelector('{selector}')).{name}"))
            > 4.5
        )
    keys = "[...document.querySelectorAll('.pane + .pane .key:not(.ring)')]"
    classes = browser.run(
        f"{keys}.map(key => [key.parentNode.textContent, getComputedStyle(key).backgroundColor])"
    )
    names, colours = zip(*classes, strict=True)
    assert names == ("under 0.25", "0.25 to 1", "1 to 3", "3 to 10", "10 to 30", "30 or more")
    assert len(set(colours)) == 6 and contrast(paper, colours[-1]) > 7
