"""The truth is a run of a town with a hidden change."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from kineplan import InputError, report, traffic
from kineplan.traffic import formats
from kineplan.traffic.formats.tabular.mode_shares import read_mode_shares
from kineplan.traffic.model.replanning import Strategy
from kineplan.traffic.records.volumes import hourly_volumes

QUIET = {"threads": 1, "progress": False}


def counts_of(truth, iterations=40):
    """Ten real cars for each simulated one, on every link."""
    volumes = 10 * hourly_volumes(traffic.run(truth, iterations=iterations, seed=5, **QUIET).after)[:24]
    table = pd.DataFrame(volumes, 3600 * np.arange(24), truth.network.link_ids)
    return table.rename_axis(index="time", columns="link").stack().reset_index(name="volume")


@pytest.fixture(scope="module")
def town():
    return traffic.grid(4, 800)


@pytest.fixture(scope="module")
def west(town):
    return town.population.of_first_activity(town.population.x) < 750


@pytest.fixture(scope="module")
def counts(town, west):
    """Twice as many live in the west, and half as many in the east."""
    return counts_of(
        formats.select_persons(town, np.repeat(np.arange(800), np.where(west, 2, np.arange(800) % 2)))
    )


@pytest.fixture(scope="module")
def fitted(town, counts):
    return traffic.calibrate(town, counts=counts, count_scale=10, demand=True, iterations=40, **QUIET)


@pytest.fixture(scope="module")
def town_with_modes(town):
    given = town.replanning
    strategies = (*given.strategies, Strategy("SubtourModeChoice", 0.15))
    subtours = given.subtours._replace(modes=("car", "bike", "walk"))
    return replace(town, replanning=replace(given, strategies=strategies, subtours=subtours))


def test_the_demand_of_each_side_is_found(fitted, west):
    people = fitted.scenario.population
    now_west = people.of_first_activity(people.x) < 750
    assert now_west.sum() / west.sum() == pytest.approx(2, abs=0.25)
    assert (~now_west).sum() / (~west).sum() == pytest.approx(0.5, abs=0.2)
    before, after = fitted.count_fits()["held_out"]
    assert len(before.stations) == 10 and after.error < 0.7 * before.error
    assert not any("held-out" in each for each in fitted.warnings)
    assert fitted.demand_changes["after"].sum() == len(people)
    assert "Held-out stations" in report.page(fitted).html()


def test_held_out_counts_change_nothing(town, counts, fitted):
    held_out = counts["link"].isin(fitted.count_fits()["held_out"][0].counts.link)
    spoilt = counts.assign(volume=counts["volume"].where(~held_out, 50))
    again = traffic.calibrate(town, counts=spoilt, count_scale=10, demand=True, iterations=40, **QUIET)
    assert np.array_equal(again.after.left, fitted.after.left)
    assert any("held-out stations are no better" in each for each in again.warnings)


def test_counts_alone_move_choices_and_keep_the_persons():
    """Nine routes are equally good. The counts say that two of them have nearly nobody."""
    town = traffic.synthtown(people=300)
    counts = pd.DataFrame({"link": ["2", "3", "4"], "start": "00:00", "end": "24:00", "volume": [2, 2, 90]})
    result = traffic.calibrate(town, counts=counts, count_scale=1, hold_out=0, iterations=80, **QUIET)
    before, after = result.count_fits()["fitted"]
    assert after.error < 0.6 * before.error and result.changes.empty
    assert any("too thin" in each for each in result.warnings)


def test_counts_keep_the_fitted_shares(town_with_modes):
    """The counts are of a town with those shares, so they must not pull anyone into a car."""
    targets = {"car": 0.5, "bike": 0.35, "walk": 0.15}
    truth = traffic.calibrate(town_with_modes, mode_shares=targets, iterations=100, seed=4, **QUIET)
    options = {"counts": counts_of(truth.scenario), "count_scale": 10, "iterations": 100}
    result = traffic.calibrate(town_with_modes, mode_shares=targets, **options, **QUIET)
    before, after = result.count_fits()["fitted"]
    assert after.error < 0.5 * before.error
    assert result.shares["reached"].to_dict() == pytest.approx(targets, abs=0.03)


@pytest.mark.parametrize("true_factor", [0.65, 1.0])
def test_the_capacity_factors_are_found(true_factor):
    town = traffic.grid(4, 1200, capacity=60)
    settings = replace(town.settings, flow_factor=true_factor, storage_factor=true_factor)
    counts = counts_of(replace(town, settings=settings), 60)
    result = traffic.calibrate(town, counts=counts, count_scale=10, capacity=True, iterations=60, **QUIET)
    assert result.scenario.settings.flow_factor == pytest.approx(true_factor, abs=0.12)
    assert result.scenario.counts.scale == 10


def test_a_fresh_run_keeps_the_fitted_shares(town_with_modes, tmp_path):
    targets = {"car": 0.5, "bike": 0.35, "walk": 0.15}
    result = traffic.calibrate(town_with_modes, mode_shares=targets, iterations=150, **QUIET)
    assert result.changes["what"].tolist() == ["Constant of car", "Constant of bike"]
    again = traffic.run(report.write(result, tmp_path), iterations=150, seed=1, **QUIET)
    assert again.mode_history.iloc[-1].to_dict() == pytest.approx(targets, abs=0.05)
    assert result.shares["reached"].to_dict() == pytest.approx(targets, abs=0.03)


@pytest.mark.parametrize(
    "text",
    ["mode,share\ncar,0.6\npt,0.4", "Mode;Share\ncar;60,0 %\n\npt;40 %", "mode,share\ncar,60.6\npt,40.4"],
)
def test_shares_as_people_write_them(tmp_path, text):
    (file := tmp_path / "shares.csv").write_text(text)
    assert read_mode_shares(file) == pytest.approx({"car": 0.6, "pt": 0.4})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "no counts to fit"),
        ({"mode_shares": {"car": 0.5, "boat": 0.5}}, "Nobody can go by 'boat'"),
        ({"mode_shares": {"car": 0.5, "walk": 0.5}}, "leave nothing for bike"),
        ({"mode_shares": {"car": 0.7, "walk": 0.5}}, "add up to 120%"),
        ({"mode_shares": {"car": 0.3, "walk": 0.3, "bike": 0.3}}, "no other mode for the rest"),
        ({"mode_shares": {"car": 0.5, "Car": 0.2}}, "comes twice"),
        ({"mode_shares": {"car": 0}}, "must be above 0"),
        ({"hold_out": 20}, "0.2 for 20%"),
        ({"iterations": 3}, "from 10"),
    ],
)
def test_bad_requests_are_refused(town_with_modes, options, message):
    with pytest.raises(InputError, match=message):
        traffic.calibrate(town_with_modes, **options)


def test_what_cannot_be_fitted_is_refused(town, counts):
    with pytest.raises(InputError, match="No strategy of the config changes modes"):
        traffic.calibrate(town, mode_shares={"car": 1})
    with pytest.raises(InputError, match=r"too far off to fit.*--count-scale 1\d"):
        traffic.calibrate(town, counts=counts, iterations=10)


def test_the_command_writes_a_scenario(cli, tmp_path, counts):
    counts.to_csv(file := tmp_path / "counts.csv", index=False)
    options = ["--counts", file, "--count-scale", 10, "--demand", "--iterations", 20]
    done = cli("calibrate", "grid-4-800", *options, "--out", out := tmp_path / "calibrated")
    assert done.status == 0, done.err
    assert "Copies of persons" in done.out and "Copies of persons" in (out / "changes.csv").read_text()
    assert pd.read_csv(out / "counts_compared.csv")["held_out"].sum() == 10 * 24
    summary = json.loads((out / "summary.json").read_text())
    assert traffic.simulate(out).summary["counts"] == pytest.approx(summary["counts"])
