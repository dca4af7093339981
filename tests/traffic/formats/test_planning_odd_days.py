"""Days as they come in real files go through the planner and out again."""

import numpy as np
import pytest

from kineplan import traffic

HOME, WORK = '<activity type="home" link="ab" {}/>', '<activity type="work" link="cd" {}/>'
CAR, LEAVES = '<leg mode="car"/>', 'end_time="05:00:00"'


def walk(start, end):
    route = (
        f'<route type="generic" start_link="{start}" end_link="{end}" trav_time="00:02:00" distance="90"/>'
    )
    return f'<leg mode="walk" trav_time="00:02:00">{route}</leg>'


def stage(kind, link):
    return f'<activity type="{kind} interaction" link="{link}" max_dur="00:00:00"/>'


DAYS = {
    "stays": [HOME.format("")],
    "never_leaves_work": [HOME.format(LEAVES), CAR, WORK.format(""), CAR, HOME.format("")],
    "same_link": [HOME.format(LEAVES), CAR, HOME.format("")],
    "walks": [HOME.format(LEAVES), walk("ab", "cd"), WORK.format("")],
    "parks": [
        *(
            HOME.format(LEAVES),
            walk("ab", "ab"),
            stage("car", "ab"),
            CAR,
            stage("car", "cd"),
            walk("cd", "cd"),
        ),
        *(WORK.format('max_dur="02:00:00"'), CAR, HOME.format("")),
    ],
    "rides": [HOME.format(LEAVES), walk("ab", "bc"), stage("pt", "bc"), walk("bc", "cd"), WORK.format("")],
    "night_shift": [
        HOME.format('end_time="22:00:00"'),
        CAR,
        WORK.format('end_time="30:00:00"'),
        CAR,
        HOME.format(""),
    ],
}


def population(days):
    persons = (
        f'<person id="{name}"><plan selected="yes">{"".join(DAYS[name])}</plan></person>' for name in days
    )
    return f"<population>{''.join(persons)}</population>"


@pytest.mark.parametrize("objective", ["system", "user"])
@pytest.mark.parametrize("days", [list(DAYS), ["walks"], ["same_link", "stays"]])
def test_odd_days_are_planned_and_read_back(town, cli, tmp_path, days, objective):
    town.write("plans", population(days))
    assert cli("plan", town.folder, "--objective", objective, "--epochs", 6, "--out", tmp_path).status == 0
    before = traffic.simulate(town.read())
    after = traffic.simulate(traffic.load(town.folder, plans=tmp_path / "output_plans.xml.gz"))
    if objective == "system":  # People who search by themselves also try worse plans.
        assert (after.score >= before.score - 0.1).all()
    assert after.unfinished_trips == before.unfinished_trips


def test_a_trip_moves_as_a_whole_unless_it_follows_an_unknown_timetable(town):
    result = traffic.plan(
        town.write("plans", population(["parks", "rides"])).read(), epochs=2, free_times=True
    )
    (parks, _, rides), trips = result.after.departure[result.scenario.population.trips[0]], result.trips
    assert abs(parks - 5 * 3600) > 600
    assert rides == 5 * 3600
    assert trips.trav_time[0] == pytest.approx(240 + 100 + 150, abs=4)
    assert np.isnan(result.plans.legs.stage["end_time"]).all()


def test_planned_routes_obey_turn_restrictions(town):
    city = town.ban("bc").read()
    assert (
        " ".join(city.network.link_ids[traffic.plan(city, epochs=2).plans.legs.route_links]) == "ab be ec cd"
    )
