import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kineplan.kinetics import Binomial, ParticleFilter, moments, read_model

SIR = Path(__file__).parents[2] / "examples" / "kinetics" / "sir.txt"
DATA = "time,cases\n1,2\n2.5,3\n4,\n6,7\n"
OBSERVE = "--observe", "cases=I:binomial:0.2"


@pytest.fixture
def run(cli, tmp_path):
    def command(name, *arguments, data=None):
        if data:
            (tmp_path / "data.csv").write_text(data, encoding="utf-8", newline="")
            arguments += ("--data", tmp_path / "data.csv", *OBSERVE)
        result = cli("kinetics", name, SIR, "--out", tmp_path, *arguments)
        if result.status == 0:
            result.summary = json.loads((tmp_path / "summary.json").read_text())
            result.table = lambda name: pd.read_csv(tmp_path / name)
        return result

    return command


def test_simulate_writes_the_moments_of_the_library(run, tmp_path):
    result = run(
        "simulate",
        "--until",
        50,
        "--steps",
        10,
        "--runs",
        64,
        "--seed",
        3,
        "--set",
        "gamma=0.2",
        "--set",
        "I=5",
    )
    table = result.table("moments.csv")
    assert list(table) == ["time", "S-mean", "I-mean", "R-mean", "S-sd", "I-sd", "R-sd"]
    model = read_model(SIR).replace(initial={"I": 5}, parameters={"gamma": 0.2})
    np.testing.assert_allclose(table, moments(model, 50, steps=10, runs=64, seed=3).table())
    assert result.summary["seed"] == 3
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")


def test_simulate_writes_paths_or_events(run):
    result = run("simulate", "--until", 5, "--runs", 3, "--paths", "--no-figure")
    last = result.table("paths.csv.gz").query("time == 5")
    assert last["I"].mean() == pytest.approx(result.table("moments.csv")["I-mean"].iloc[-1])
    events = run("simulate", "--until", 5, "--runs", 3, "--events").table("events.csv.gz").groupby("run")
    assert (events["reaction"].value_counts()[:, "infection"] == 990 - events["S"].last()).all()


@pytest.mark.parametrize(
    "data", [DATA, "\ufeffReports\r\n\r\nTime;Cases\r\n6;7\r\n1;2\r\n2,5;3\r\n4;NA\r\n;\r\n"]
)
def test_filter_reads_tables_as_people_save_them(run, data):
    result = run("filter", "--no-figure", data=data)
    expected = ParticleFilter(read_model(SIR), Binomial("I", 0.2), seed=0).run(
        [1, 2.5, 4, 6], [2, 3, np.nan, 7]
    )
    np.testing.assert_allclose(result.table("filtered.csv"), expected.table(), atol=1e-12)
    assert result.summary["log_likelihood"] == expected.log_likelihood


def test_filter_fits_forecasts_and_traces_back(run, tmp_path):
    result = run(
        "filter", "--fit", "beta=0.1:1", "--set", "beta=0.12", "--forecast", 9, "--paths", 4, data=DATA
    )
    assert result.table("rates.csv")["value"].item() == pytest.approx(0.3, abs=0.06)
    assert result.table("forecast.csv")["time"].iloc[-1] == 9
    assert len(result.table("paths.csv.gz")) == 4 * 5
    assert {"figure.png", "fit.png"} <= {file.name for file in tmp_path.iterdir()}


def test_fit_names_the_parameters_of_an_observation(cli, tmp_path):
    (tmp_path / "model.txt").write_text("species X = 50\nX -> X @ 0")
    (data := tmp_path / "data.csv").write_text("Week,cases\n1,9\n2,14\n3,13\n4,900\n")
    given = tmp_path / "model.txt", "--data", data, "--data-until", 3, "--observe", "cases=X:binomial:rho"
    options = "--fit", "rho=0:1", "--profile", "rho", "--particles", 100, "--out", tmp_path / "out"
    result = cli("kinetics", "fit", *given, *options)
    assert "all 4 starts agree" in result.out
    row = pd.read_csv(tmp_path / "out" / "estimates.csv").iloc[0]
    assert row[["value", "low", "high"]].tolist() == pytest.approx([0.24, 0.186, 0.300], abs=0.005)


def test_a_posterior_gives_a_forecast_and_a_plan(run, tmp_path):
    options = "--prior", "beta=lognormal:0.3:0.3", "--draws", 30, "--warmup", 30, "--forecast", 10
    result = run("posterior", *options, "--interval", 2, data=DATA)
    assert result.table("reports.csv")["time"].tolist() == [8, 10]
    assert len(result.table("draws.csv")) == 4 * 30
    assert "have not mixed" in result.out
    goal = "--control", "distancing=0:0.9", "--cost", "I", "--until", 30, "--runs", 32, "--epochs", 8
    draws = tmp_path / "draws.csv"
    result = run("optimize", *goal, "--posterior", draws, "--particles", 50, "--no-figure", data=DATA)
    assert result.table("rates.csv")["value"].item() == 0.9
    assert draws.exists()


@pytest.mark.parametrize("horizon", [17, 20.5, 42])
def test_the_forecast_of_new_cases_does_not_depend_on_the_horizon(cli, shared, tmp_path, horizon):
    data = "--data", shared / "data/epidemics/consett-measles-1948.csv", "--data-until", 16
    options = "--observe", "cases=H:poisson:0.2155", "--reset", "H", "--forecast", horizon, "--no-figure"
    cli("kinetics", "filter", shared / "cases/kinetics/seir/seir.txt", *data, *options, "--out", tmp_path)
    hidden, reports = (
        pd.read_csv(tmp_path / name, index_col="time") for name in ("forecast.csv", "reports.csv")
    )
    assert hidden["H-mean"][17] == pytest.approx(200, rel=0.1)
    assert reports["cases-mean"][17] == pytest.approx(0.2155 * hidden["H-mean"][17], rel=0.02)


def test_optimize_from_a_filter_or_on_a_history(run):
    goal = "--control", "distancing=0:0.9", "--cost", "I + 200 * distancing^2", "--until", 66, "--every", 20
    result = run("optimize", *goal, "--runs", 64, "--epochs", 8, data=DATA)
    assert result.table("rates.csv")["time"].tolist() == [6, 26, 46]
    assert result.summary["reward"] > 0.8 * result.summary["initial_reward"]
    assert len(result.table("epochs.csv")) == 9
    goal = "--control", "gamma", "--reward", "R", "--until", 6, "--update", "paper", "--conditioned"
    assert (
        run("optimize", *goal, "--epochs", 2, "--steps", 6, data=DATA).table("rates.csv")["value"].item()
        > 0.1
    )


@pytest.mark.parametrize(
    ("arguments", "data", "cause"),
    [
        (("simulate", "--until", 0), None, "later than the start"),
        (("simulate", "--until", 1, "--set", "Beta=1"), None, "Did you mean 'beta'"),
        (("simulate", "--until", 1, "--scale", 5), None, "SBML only"),
        (("filter",), "time,cases\n1,2\n1,3\n", "line 3: time '1' stands in an earlier row"),
        (("filter",), "time,cases\n1,two\n", "line 2: cases 'two' is not a number"),
        (("filter",), "time,cases\n1,\n2,\n", "no value under cases"),
        (("filter",), "time,other\n1,2\n", "no column is named cases"),
        (("filter",), "time,cases\n1,900\n", "-inf at time 1"),
        (("filter", "--observe", "R:normal"), DATA, "Write SPECIES:gaussian:SD"),
        (("filter", "--observe", "R:gaussian:0"), DATA, "must be above 0, not 0"),
        (("filter", "--observe", "R:negbin:1"), DATA, "negbin:SCALE:SIZE"),
        (("filter",), "day,week,cases\n1,1,2\n", "columns day and week"),
        (("fit", "--fit", "distancing"), DATA, "Start distancing above 0"),
        (("posterior", "--prior", "beta=normal:1"), DATA, "normal:MEAN:SD"),
        (("posterior", "--prior", "beta=uniform:1:0"), DATA, "LOW must be below HIGH"),
        (("posterior", "--prior", "Beta=uniform:0:1"), DATA, "Did you mean 'beta'"),
        (("optimize", "--control", "beta=3", "--reward", "S", "--until", 1), None, "NAME=LOW:HIGH"),
    ],
)
def test_bad_input_gets_a_message_and_no_output(run, tmp_path, arguments, data, cause):
    result = run(*arguments, data=data)
    assert result.status == 2
    assert cause in result.err
    assert not (tmp_path / "summary.json").exists()


def test_an_input_is_never_replaced(cli, tmp_path):
    (data := tmp_path / "filtered.csv").write_text(DATA)
    result = cli("kinetics", "filter", SIR, "--data", data, *OBSERVE, "--out", tmp_path)
    assert (result.status, data.read_text()) == (2, DATA)


def test_help_does_not_load_numpy():
    code = "import sys, kineplan.cli.kinetics; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
