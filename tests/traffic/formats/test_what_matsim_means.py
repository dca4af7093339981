"""What a config and its files mean, on the tiny town. Each value is worked out by hand, or is MATSim's."""

import numpy as np
import pytest

from kineplan import InputError, traffic
from kineplan.traffic import formats

ANN = '<person id="ann">'
BY_CAR = '<leg mode="car"></leg>'
DIRECT_SECONDS = 1 + 101 + 150
AFTER_A_WALK = DIRECT_SECONDS + 1
"""A walk ends after that second's vehicles have moved."""


def parameter_set(kind, content="", **values):
    params = "".join(f'<param name="{name}" value="{value}"/>' for name, value in values.items())
    return f'<parameterset type="{kind}">{params}{content}</parameterset>'


def add_to_module(town, module, content):
    return town.edit("config", "</config>", f'<module name="{module}">{content}</module></config>')


def attribute(name, value):
    return f'<attributes><attribute name="{name}" class="java.lang.String">{value}</attribute></attributes>'


def with_coordinates(town):
    return town.edit(
        "plans", 'link="ab"', 'link="ab" x="400" y="100"', 'link="cd"', 'link="cd" x="2000" y="200"'
    )


ACTIVITIES = parameter_set("activityParams", activityType="home", typicalDuration="12:00:00") + parameter_set(
    "activityParams", activityType="work", typicalDuration="08:00:00"
)


@pytest.mark.parametrize(
    ("case", "score", "minutes"),
    [
        ("pt-transfer-constant", 116.5536, 30),
        ("subpopulation-inherits", 139.258, 6.7),
        ("flat-not-scored", 86.0539, 6.7),
        ("route-distance-cost", 123.6472, 5.033),
        ("network-bike", None, 25.05),
        ("crs-facilities", 112.21, 78),
        ("taste-variations", (107.25 + 134.69) / 2, None),
        ("person-speed", None, 25),
    ],
)
def test_the_figures_are_those_of_matsim(shared, case, score, minutes):
    day = traffic.simulate(shared / "cases/matsim" / case)
    assert score is None or day.mean_score == pytest.approx(score, abs=0.002)
    assert minutes is None or day.mean_trip_min == pytest.approx(minutes, abs=0.001)


@pytest.mark.parametrize(("module", "walks"), [("planCalcScore", 2), ("scoring", 1)])
def test_a_constant_counts_once_a_trip_for_transit_and_today_for_every_mode(town, module, walks):
    stage = '<activity type="pt interaction" link="bc" max_dur="00:00:00"/>'
    legs = [
        f'<leg mode="{mode}"><route trav_time="60" distance="9"/></leg>'
        for mode in ("walk", "pt", "pt", "walk")
    ]
    town.edit("plans", BY_CAR, stage.join(legs)).edit("config", '"scoring"', f'"{module}"')
    plain = traffic.simulate(town.folder).mean_score
    constants = parameter_set("modeParams", mode="pt", constant=-3) + parameter_set(
        "modeParams", mode="walk", constant=-0.1
    )
    add_to_module(town, module, constants)
    assert traffic.simulate(town.folder).mean_score == pytest.approx(plain - 3 - 0.1 * walks)


@pytest.mark.parametrize(("comes_first", "performing"), [(True, 6), (False, 12)])
def test_a_set_with_no_subpopulation_replaces_the_values_before_it(town, comes_first, performing):
    parts = ['<param name="performing" value="12"/>', parameter_set("scoringParameters", ACTIVITIES)]
    scenario = traffic.load(
        add_to_module(town, "scoring", "".join(parts[:: 1 if comes_first else -1])).folder
    )
    assert scenario.scoring[0].performing == performing
    assert any("performing" in note for note in scenario.notes) == comes_first


def test_the_penalty_for_getting_stuck_knows_only_the_modes_that_a_set_lists(town):
    car = parameter_set("modeParams", mode="car", marginalUtilityOfTraveling_util_hr=-1)
    add_to_module(town, "scoring", parameter_set("scoringParameters", ACTIVITIES + car, lateArrival=0))
    town.set("qsim", endTime="08:01:00")
    at_home = 6 * 12 * (np.log(8 / 12) + 1)
    assert traffic.simulate(town.folder).mean_score == pytest.approx(at_home + 24 * (-1 - 6))


def test_income_and_tastes_are_each_persons_own(town):
    car = parameter_set("modeParams", mode="car", dailyMonetaryConstant=-1)
    ann = (town.folder / "plans.xml").read_text().splitlines()[1:-1]
    tastes = attribute("modeTasteVariations", '{"car":{"constant":0.25}}')
    bo = "".join(ann).replace(ANN, '<person id="bo">' + attribute("income", 1600)).replace("08:00", "8:00")
    town.edit("plans", ANN, ANN + attribute("income", 200) + tastes, "</population>", bo + "</population>")
    town.edit("network", 'capacity="1800"', 'capacity="36000"')
    variations = parameter_set("tasteVariations", incomeExponent=0.5, variationsOf="constant")
    add_to_module(town, "scoring", parameter_set("scoringParameters", ACTIVITIES + car + variations))
    ann, bo = traffic.simulate(town.folder).score
    assert ann - bo == pytest.approx(0.25 - np.sqrt(900 / 200) + np.sqrt(900 / 1600))
    town.edit("plans", '"constant"', '"liking"')
    with pytest.raises(InputError, match="'ann' has unreadable modeTasteVariations"):
        traffic.simulate(town.folder)


def test_a_missing_route_weighs_distance_against_time(town):
    town.edit("network", 'length="800" freespeed="10"', 'length="800" freespeed="20"')
    assert traffic.simulate(town.folder).leg_metres == [3100]
    add_to_module(town, "scoring", parameter_set("modeParams", mode="car", monetaryDistanceRate=-0.0002))
    assert traffic.simulate(town.folder).leg_metres == [2500]


def test_a_type_with_a_duration_in_its_name_needs_no_scoring(town):
    eight_hours = traffic.simulate(town.folder).mean_score
    day = traffic.simulate(town.edit("plans", '"work"', '"shop_28800"').folder)
    assert day.mean_score == eight_hours
    assert "'shop_28800'" in day.scenario.notes[0]
    assert "'shop_2' has no scoring" in town.edit("plans", "28800", "2").faults()


def test_a_route_with_no_time_of_its_own_has_that_of_its_leg(town):
    leg = '<leg mode="walk" trav_time="00:08:27"><route trav_time="undefined" distance="NaN"/></leg>'
    assert traffic.simulate(town.edit("plans", BY_CAR, leg).folder).trip_seconds == [507]


# Access and egress


@pytest.mark.parametrize("route", ["", '<route type="links">ab be ec cd</route>'])
def test_todays_config_walks_to_the_car_and_the_plans_say_so(town, tmp_path, route):
    with_coordinates(town).edit("plans", BY_CAR, f'<leg mode="car">{route}</leg>')
    result = traffic.plan(town.folder, epochs=2)
    legs = result.before.legs
    assert legs["mode"].tolist() == ["walk", "car", "walk"]
    assert legs.trav_time.tolist() == [
        156,
        AFTER_A_WALK + 61 * bool(route),
        312,
    ]  # 1.3 × 100 and 200 m at 3 km/h
    assert (legs.end_x[0], legs.end_y[0]) == (400, 0)
    formats.write_plans(result.scenario, result.plans, tmp_path / "plans.xml")
    text = (tmp_path / "plans.xml").read_text()
    assert (text.count("car interaction"), text.count(">car</attribute>"), text.count("<route")) == (2, 3, 3)
    again = traffic.simulate(traffic.load(town.folder, plans=tmp_path / "plans.xml"))
    assert again.score == result.after.score


def test_an_old_config_and_one_that_says_none_do_not_walk(town):
    with_coordinates(town).edit("config", '"scoring"', '"planCalcScore"')
    assert traffic.simulate(town.folder).trip_seconds == [DIRECT_SECONDS]
    assert traffic.simulate(town.set("routing", accessEgressType="none").folder).trip_seconds == [
        DIRECT_SECONDS
    ]


def test_a_walk_leads_to_the_nearest_link_that_the_mode_may_use(town):
    with_coordinates(town).edit("network", '<link id="cd"', '<link modes="walk" id="cd"')
    legs = traffic.simulate(town.folder).legs
    assert legs.end_link.tolist() == ["ab", "ec", "cd"]


def test_links_may_say_how_long_the_walks_take(town):
    with_coordinates(town).set("routing", accessEgressType="accessEgressModeToLinkPlusTimeConstant")
    assert "accesstime_car of link 'ab'" in town.faults()
    town.edit(
        "network", "</link>", attribute("accesstime_car", 30) + attribute("egresstime_car", 90) + "</link>"
    )
    assert traffic.simulate(town.folder).legs.trav_time.tolist() == [186, AFTER_A_WALK, 402]


# Vehicles

VEHICLES = """<vehicleDefinitions>
<vehicleType id="car"/>
<vehicleType id="bike"><maximumVelocity meterPerSecond="5"/><passengerCarEquivalents pce="0.2"/></vehicleType>
<vehicle id="ann" type="car"/><vehicle id="old" type="bike"/>
</vehicleDefinitions>"""


def with_vehicles(town, source="modeVehicleTypesFromVehiclesData"):
    town.write("vehicles", VEHICLES).set("vehicles", vehiclesFile="vehicles.xml")
    return town.set("qsim", mainMode="car,bike", vehiclesSource=source)


def test_a_main_mode_keeps_to_its_links_and_its_speed_when_routed_planned_and_edited(town):
    with_vehicles(town).edit("plans", '"car"', '"bike"')
    town.edit("network", "permlanes", 'modes="car,bike" permlanes')
    assert traffic.simulate(town.folder).trip_seconds == [1 + 201 + 300]
    detour = [1 + 161 + 161 + 300]
    assert traffic.simulate(traffic.edit(town.folder, close="bc")).trip_seconds == detour
    town.edit(
        "network",
        'length="1000" freespeed="10" capacity="1800" modes="car,bike" permlanes="1"></link>\n<link id="cd"',
        'length="1000" freespeed="10" capacity="1800" permlanes="1"></link>\n<link id="cd"',
    )
    result = traffic.plan(town.folder, epochs=3)
    assert result.before.trip_seconds == result.after.trip_seconds == result.bound_trip_seconds == detour
    town.edit("plans", "></leg>", "><route>ab bc cd</route></leg>")
    assert "link 'bc', closed to the mode 'bike'" in town.faults()


def test_a_routed_mode_that_no_link_admits_uses_those_of_cars(town):
    with_vehicles(town).set("routing", networkModes="car,bike").edit("plans", '"car"', '"bike"')
    day = traffic.simulate(traffic.edit(town.folder, close="bc"))
    assert day.trip_seconds == [1 + 161 + 161 + 300]
    assert day.plans.legs.seconds == [0]
    assert "No link is open to bike" in day.scenario.notes[0]


def test_every_method_of_a_comparison_keeps_bicycles_on_their_links(shared):
    config = shared / "data/matsim/mixed-traffic/config-with-mode-vehicles.xml"
    table = traffic.compare(config, epochs=2, progress=False).table
    assert table.trip_to_work_min.tolist() == pytest.approx([62.5] * len(table), abs=0.1)


def test_a_route_may_name_its_vehicle(town):
    with_vehicles(town, "fromVehiclesData")
    assert traffic.simulate(town.folder).trip_seconds == [DIRECT_SECONDS]
    town.edit("plans", "></leg>", '><route vehicleRefId="old">ab bc cd</route></leg>')
    assert traffic.simulate(traffic.edit(town.folder, demand=2)).trip_seconds.min() == 1 + 201 + 300
    assert "needs the vehicle 'new', which" in town.edit("plans", '"old"', '"new"').faults()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"5"', '"fast"', "line 3: type 'bike' has the maximum velocity 'fast'"),
        ('"0.2"', '"-1"', "passenger car equivalents '-1'"),
        ('type="bike"', 'type="tram"', "vehicle 'old' has the unknown type 'tram'"),
        ('<vehicleType id="car"/>', "", "needs the vehicle type 'car'"),
    ],
)
def test_faults_of_vehicles_are_named(town, old, new, cause):
    assert cause in with_vehicles(town).edit("vehicles", old, new).faults()


# Tolls and changes


def tolls(town, kind, *links):
    named = "".join(f'<link id="{link}"/>' for link in links)
    cost = '<cost start_time="06:00" end_time="20:00" amount="2"/>'
    town.write("tolls", f'<roadpricing type="{kind}"><links>{named}</links>{cost}</roadpricing>')
    return town.folder / "tolls.xml"


def there_and_back(town):
    back = 'end_time="17:00:00"/><leg mode="car"></leg><activity type="home" link="ab"/>'
    return town.edit("plans", 'link="cd"/>', f'link="cd" {back}')


@pytest.mark.parametrize(("kind", "paid"), [("link", 6), ("cordon", 4), ("area", 2)])
def test_each_kind_of_toll_is_paid_by_its_rule_also_after_an_export(town, tmp_path, kind, paid):
    """She enters bc and cd from outside, then leaves cd, and comes in again on ab."""
    scenario = traffic.load(there_and_back(town).folder, tolls=tolls(town, kind, "bc", "cd", "ab"))
    formats.write_scenario(scenario, tmp_path / "copy")
    starts_inside = 2 * (kind == "cordon")  # Her day begins on ab, so she is inside already.
    assert (
        traffic.simulate(scenario).tolls_paid
        == traffic.simulate(tmp_path / "copy").tolls_paid
        == [paid - starts_inside]
    )


@pytest.mark.parametrize("kind", ["cordon", "area"])
def test_the_planner_goes_round_a_toll_only_if_that_saves_it(town, kind):
    def metres(*links):
        return traffic.plan(
            traffic.load(town.folder, tolls=tolls(town, kind, *links)), epochs=3
        ).after.leg_metres

    assert metres("bc") == [3100]
    assert metres("bc", "cd") == [2500]


def test_kinds_of_toll_do_not_mix(town):
    cordon = traffic.load(town.folder, tolls=tolls(town, "cordon", "bc"))
    with pytest.raises(InputError, match="one kind of toll"):
        traffic.edit(cordon, tolls=tolls(town, "link", "be"))


def test_tolls_and_incidents_that_can_have_no_effect_are_refused(town):
    town.set("qsim", endTime="05:00:00")
    with pytest.raises(InputError, match="none charges anything"):
        traffic.load(town.folder, tolls=tolls(town, "link", "bc"))
    (town.folder / "late.csv").write_text("link,start,end,capacity_factor\nbc,6:00,7:00,0.5\n")
    with pytest.raises(InputError, match="'bc' would have no effect: it is outside the simulated day"):
        traffic.edit(town.folder, incidents=town.folder / "late.csv")
    town.set("scoring", marginalUtilityOfMoney=0).set("roadpricing", tollLinksFile="tolls.xml")
    assert "money is worth nothing" in town.faults()


def change(town, content):
    event = f'<networkChangeEvent startTime="07:00:00"><link refId="bc"/>{content}</networkChangeEvent>'
    town.write("changes", f"<networkChangeEvents>{event}</networkChangeEvents>")
    return town.set("network", timeVariantNetwork="true", inputChangeEventsFile="changes.xml")


def test_a_slower_link_is_driven_slowly_and_planned_round(town):
    result = traffic.plan(
        change(town, '<freespeed type="scaleFactor" value="0.25"/>').folder, max_shift=0, epochs=3
    )
    assert result.before.trip_seconds == [DIRECT_SECONDS + 300]
    assert result.before.links.delay_hours.sum() == 0
    assert result.after.trip_seconds == [DIRECT_SECONDS + 61]


def test_a_capacity_by_the_hour_is_pointed_out(town):
    scenario = traffic.load(change(town, '<flowCapacity type="absolute" value="900"/>').folder)
    assert "900. That is vehicles per second, and 1,800 times" in scenario.notes[0]


# Coordinate systems


def test_files_are_transformed_to_the_global_system_and_written_in_it(town, tmp_path):
    """On the central meridian of a UTM zone, a thousandth of a degree at the equator is 110.53 m."""
    town.set("global", coordinateSystem="EPSG:32631").set("plans", inputCRS="WGS84")
    town.edit(
        "plans",
        'link="ab"',
        'link="ab" x="3" y="0"',
        'link="cd"',
        'link="cd" x="3" y="0.01"',
        '"car"',
        '"walk"',
    )
    day = traffic.simulate(town.folder)
    assert day.trips.euclidean_distance[0] == pytest.approx(1105.3, abs=0.1)
    formats.write_plans(day.scenario, day.plans, tmp_path / "plans.xml")
    assert traffic.simulate(traffic.load(town.folder, plans=tmp_path / "plans.xml")).score == day.score
    assert "cannot be transformed from WGS84" in town.edit("plans", 'y="0.01"', 'y="5000"').faults()
