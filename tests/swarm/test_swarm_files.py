"""Problem files, the command, the figures and the examples."""

import json
import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from kineplan import InputError
from kineplan.report.swarm import animation, figure
from kineplan.swarm import Controller, load_problem, simulate

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples" / "swarm"
RELEASED = ROOT.parent / "shared" / "released" / "0.1.0" / "rescue.toml"
TEAM = "targets = [-1, 1]\nsteps = 5\n[[agents]]\ncount = 3\nstart = 0\nnoise = 0.5\n"


def load(folder, text):
    (folder / "team.toml").write_bytes(text.encode())
    return load_problem(folder / "team.toml")


def test_the_command_writes_what_the_library_finds(cli, tmp_path):
    result = cli("swarm", "run", "firemen", "--episodes", 4, "--seed", 2, "--threads", 2, "--out", tmp_path)
    run = simulate(load_problem("firemen"), episodes=4, seed=2)
    table = pd.read_csv(tmp_path / "trajectories.csv")
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert result.status == 0
    assert "head-counts (exact)" in result.out
    assert list(table) == ["episode", "time", "agent", "x0"]
    assert table.query("episode == 3 and time == 0.7 and agent == 4").x0.item() == pytest.approx(
        run.states[3, 35, 4, 0]
    )
    assert len(table) == 4 * 51 * 6
    assert (summary["mean_cost"], summary["cost_standard_error"]) == (run.mean_cost, run.cost_standard_error)
    assert (summary["inference"], summary["seed"]) == ("head-counts", 2)
    assert sorted(file.name for file in tmp_path.glob("[!.]*")) == [
        "figure.png",
        "summary.json",
        "trajectories.csv",
    ]


def test_two_dimensions_get_an_animation(cli, tmp_path):
    result = cli("swarm", "run", EXAMPLES / "rescue.toml", "--episodes", 1, "--steps", 8, "--out", tmp_path)
    assert result.status == 0
    assert list(pd.read_csv(tmp_path / "trajectories.csv"))[3:] == ["x0", "x1", "x2", "x3"]
    assert json.loads((tmp_path / "summary.json").read_text())["cost_standard_error"] is None
    with Image.open(tmp_path / "animation.gif") as image:
        assert image.n_frames == 9


def test_a_flight_in_three_dimensions(cli, tmp_path):
    result = cli(
        "swarm", "run", EXAMPLES / "warehouse.toml", "--episodes", 2, "--out", tmp_path, "--no-animation"
    )
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert "Safety filter: changed" in result.out
    assert (summary["collision_share"], summary["too_close_share"], summary["arrival_share"]) == (0, 0, 1)
    assert summary["least_distance"] >= 0.5
    ends = pd.read_csv(tmp_path / "trajectories.csv").query("time == 10")
    assert ends[["x3", "x4", "x5"]].mean().tolist() == pytest.approx([1, 0, 0], abs=0.1)


def test_the_animation_shows_the_distance_and_moves_the_targets(tmp_path):
    text = "targets = [[4, 0, 0]]\ntarget_velocity = [0, 1, 0]\nsteps = 3\n[safety]\ndistance = 0.7\n"
    run = simulate(
        load(tmp_path, text + "[[agents]]\nstarts = [[0, 0, 0], [0, 1, 0]]\nnoise = 0.001"), episodes=1
    )
    moving = animation(run)
    moving.save(tmp_path / "flight.gif", writer="pillow", dpi=20)
    above, _, distances = moving._fig.axes
    targets, *_, discs = above.collections[2:]
    np.testing.assert_allclose(discs.get_offsets(), run.positions[0, -1, :, :2])
    assert targets.get_offsets().tolist() == [[4, 1]]
    np.testing.assert_array_equal(distances.patches[0].get_data().values, run.least_distances[0])


@pytest.mark.skipif(not RELEASED.is_file(), reason="The released files are not beside the repository.")
def test_a_released_file_opens():
    problem = load_problem(RELEASED)
    assert Controller(problem).decide(problem.start, 0).cost_to_go == pytest.approx(6.7679903057, abs=1e-9)


def test_the_figure_draws_the_episode():
    run = simulate(load_problem("firemen"), episodes=2)
    for panel, values in zip(figure(run, 1).axes, (run.states, run.expected_targets), strict=True):
        np.testing.assert_array_equal(
            np.array(panel.collections[0].get_segments())[..., 1], values[1, ..., 0].T
        )


def test_a_name_is_not_read_as_a_formula(cli, tmp_path):
    load(tmp_path, "name = '$\\nonsense{$ {0}'\n" + TEAM + "[ball]\ncentre = 3\nradius = 1")
    assert cli("swarm", "run", tmp_path / "team.toml", "--out", tmp_path).out.startswith("$\\nonsense{$ {0}:")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fireman"], "neither a file nor a built-in problem (delayed-choice,"),
        (["firemen", "--inference", "guess"], "Choose one of: auto"),
        (["firemen", "--episodes", 10**7], "the limit is 100,000,000"),
        (["holiday-resort", "--inference", "mean-field"], "cannot handle relations"),
    ],
)
def test_bad_arguments(cli, tmp_path, arguments, message):
    result = cli("swarm", "run", *arguments, "--out", tmp_path / "out")
    assert (result.status, message in result.err, (tmp_path / "out").exists()) == (2, True, False)


def test_an_input_is_never_overwritten(cli, tmp_path):
    (tmp_path / "summary.json").write_text(TEAM)
    assert cli("swarm", "run", tmp_path / "summary.json", "--out", tmp_path).status == 2
    assert (tmp_path / "summary.json").read_text() == TEAM


def test_files_as_people_type_them(tmp_path):
    clean = TEAM + "control_cost = 2\n[[head_count]]\ncosts = [0, 0, 1]\n"
    typed = "\ufeff" + clean.replace("control_cost", "Control-Cost").replace("[[head_count]]", "[HeadCount]")
    typed = typed.replace("\n", "\r\n").replace("count = 3", "count = 3.0")
    a, b = (Controller(load(tmp_path, text)).decide([0, 0.1, 0.5], 0) for text in (clean, typed))
    np.testing.assert_equal(tuple(a), tuple(b))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs `targets"),
        ("format_version = 2\n" + TEAM, "reads 1"),
        ("horizen = 2\n" + TEAM, "'horizen' is unknown"),
        (TEAM + "horizon = 2", "[[agents]] no. 1: 'horizon' is a setting of the problem. Move it above"),
        (TEAM + "[spread]\ncots = 1", "[[spread]] no. 1: 'cots' is unknown"),
        (TEAM + "[spread]", "cost is missing"),
        ("spread = 2\n" + TEAM, "spread must be a table"),
        ("horizon = '1,5'\n" + TEAM, "horizon must be given as numbers"),
        ("horizon = nan\n" + TEAM, "horizon must lie within"),
        ("stiffness = -1\n" + TEAM, "stiffness must be positive"),
        (TEAM + "drift = 'sin(x)'", "drift must be given as numbers"),
        (TEAM + "friction = 1", "friction needs `inertial = true`"),
        (TEAM + "inertial = 'no'", "true or false"),
        (TEAM + "starts = [1, 2, 3]", "Give either"),
        (TEAM.replace("start = 0", "starts = [1, 2]"), "count is 3, but starts lists 2"),
        (TEAM.replace("start = 0", "start = [1, 2, 3]"), "has 3 numbers, not 1"),
        (TEAM.replace("[-1, 1]", "[[1], [1, 2]]"), "rows of different lengths"),
        (TEAM.replace("[-1, 1]", "[-1, true]"), "targets must be given as numbers"),
        (TEAM.replace("count = 3", "count = 1_000_000_000"), "from 1 to 100,000"),
        (TEAM + "[[relation]]\nagents = [1, 3]\nstrength = 1", "Relation no. 1: an agent's number"),
        (TEAM + "[[factor]]\nagents = [0, 1]\ncosts = [1, 2]", "shape (2, 2)"),
        (TEAM + "[need]\ncount = 2", "need 4 agents, and the team has 3"),
        (TEAM + "[capacity]", "room for 2 agents"),
        (TEAM + "[box]\nlower = 2\nupper = 1", "must lie below"),
        (TEAM + "[ball]\ncentre = [2, 2]\nradius = 1", "with 1 coordinates"),
        (TEAM + "[grid]\n[sampling]", "not several"),
        (TEAM + "[safety]\ndistance = 0.5", "Agent 0 starts nearer to another"),
        (TEAM + "[safety]\nobstacles = 'no'", "[[safety]] no. 1: obstacles must be true or false"),
        (TEAM + "[[safety]]\n[[safety]]", "Give one [safety] table"),
        (TEAM + "max_speed = -1", "max_speed must be positive"),
    ],
)
def test_a_bad_file_names_the_place_and_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=r"team\.toml.*" + re.escape(message)):
        load(tmp_path, text)


@pytest.mark.parametrize(
    ("script", "printed"), [("own_loop.py", "Agents at each site: [1 1 1 1 1]"), ("river.py", "grid")]
)
def test_examples(script, printed, capsys):
    runpy.run_path(EXAMPLES / script, run_name="__main__")
    assert printed in capsys.readouterr().out


def test_starts_with_and_without_a_velocity_and_the_american_centre(tmp_path):
    text = "targets = [[4, 0]]\n[[agents]]\ninertial = true\nstarts = [[0, 0, 1, 0], [0, 1]]\n"
    problem = load(tmp_path, text + "[[ball]]\nCenter = [2, 3]\nradius = 1")
    assert problem.start.tolist() == [[0, 0, 1, 0], [0, 1, 0, 0]]
    assert problem.terrain.obstacles[0].centre.tolist() == [2, 3]
