import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from kineplan import InputError, KineplanError, traffic

gymnasium = pytest.importorskip("gymnasium", reason='needs the extra "baselines"')
NAME = "kineplan.traffic.baselines.environment:kineplan/City-v0"


def make(scenario=None, **options):
    return gymnasium.make(NAME, scenario=scenario or traffic.synthtown(people=180), **options).unwrapped


def play(env, policy):
    """Return the observations, the rewards and the last info of a day."""
    env.reset(seed=1)
    steps = [env.step(policy(time)) for time in env.times]
    assert [step[2] for step in steps] == [False] * (len(steps) - 1) + [True]
    return [step[0] for step in steps], [step[1] for step in steps], steps[-1][4]


def at_seven_and_five(time):
    action = np.zeros((2, 9), np.float32)
    action[0] = time == 7 * 3600
    action[1, 0] = time == 17 * 3600
    return action


def test_gymnasiums_checker_passes():
    from gymnasium.utils.env_checker import check_env

    check_env(env := make())
    assert env.action_space.shape == (2, 9)


def test_actions_set_departures_and_routes_and_the_reward_is_the_score():
    env = make()
    _, rewards, info = play(env, at_seven_and_five)
    day = info["day"]
    home = env.scenario.population.first[:-1]
    assert set(day.departure[home] // 600) == {7 * 6} and set(day.departure[home + 1] // 600) == {17 * 6}
    assert np.bincount(info["routes"][home]).tolist() == [20] * 9
    for leg, route in zip(day.plans.legs.first[home], info["routes"][home], strict=True):
        assert tuple(day.plans.legs.route(leg)) == env.trips[0].routes[route]
    replayed = traffic.simulate(env.scenario, day.plans, seed=day.seed)
    np.testing.assert_array_equal(replayed.arrival, day.arrival)
    assert sum(rewards) == replayed.mean_score


def test_probes_count_the_cars_on_each_link_by_minute():
    env = make(probe_share=1)
    observations, _, info = play(env, at_seven_and_five)
    assert all(each in env.observation_space for each in observations)
    seen = observations[list(env.times).index(8 * 3600 - 600)]["probes"]
    left = info["day"].left.reshape(180, -1)
    ends = 7 * 3600 + 60 * np.arange(1, 61)[:, None]
    on_last_link = ((left[:, 2] < ends) & (ends <= left[:, 3])).mean(axis=1)
    assert on_last_link.max() > 0.3
    assert seen[:, list(env.watched).index(19)] == pytest.approx(on_last_link)


def test_who_is_never_sent_leaves_at_the_end_of_the_day():
    _, _, info = play(make(), lambda time: np.zeros((2, 9)))
    assert info["day"].unfinished_trips == 0 and np.nanmin(info["day"].departure) == 24 * 3600


def test_the_day_keeps_to_the_scenarios_hours():
    town = traffic.synthtown(people=18)
    town = replace(town, settings=replace(town.settings, start_time=5 * 3600, end_time=12 * 3600))
    observations, _, info = play(make(town, step=60), at_seven_and_five)
    assert len(observations) == 7 and info["day"].unfinished_trips == 18


def test_misuse_is_named():
    with pytest.raises(KineplanError, match="reset"):
        make().step(np.zeros((2, 9)))
    (env := make()).reset()
    for action in (np.zeros(9), np.full((2, 9), np.nan), np.full((2, 9), -1)):
        with pytest.raises(InputError, match=r"shape \(2, 9\)"):
            env.step(action)
    with pytest.raises(InputError, match="whole minutes"):
        make(step=0.5)
    with pytest.raises(InputError, match="too many different trips"):
        make(traffic.grid())


@pytest.mark.parametrize(("flow_factor", "least"), [(0.41, 131.6), (0.1, 130)])
def test_the_network_learns_a_good_day_and_keeps_it(flow_factor, least):
    for library in ("jax", "optax"):
        pytest.importorskip(library, reason='needs the extra "baselines"')
    result = traffic.compare(traffic.synthtown(flow_factor=flow_factor), methods="neural", epochs=60, seeds=1)
    scores = result.rows["neural"].scores[0]
    assert scores[1] < 128 and least < scores.max() < 131.9  # The empty road gives 131.89.
    assert scores[-5:].mean() > scores.max() - 1


def test_the_code_in_the_docs_runs(capsys):
    page = (Path(__file__).parents[3] / "docs/comparison.md").read_text("utf-8")
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names := {})
    assert names["reward"] == names["info"]["day"].mean_score and "coevolution" in capsys.readouterr().out
