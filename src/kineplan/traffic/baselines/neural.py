"""The paper's neural policy gradient: maximise Σ V log p(a | x) over the weights of a network.

The network has three hidden layers. It sees the time and the last hour's probe counts, and gives the chance
that someone who waits for a trip stays, or leaves by each route. An epoch is one day in `CityEnv` and a few
steps of Adam. It goes beyond the plain method in four ways:

- Each traveller's choices are weighted by her own score, so a day gives thousands of samples and not one.
- What she could expect anyway, given her day so far, is taken off that score.
- The network starts from the given departures, spread out, and also gets the time as a row of bumps.
- Updates are clipped, and entropy is rewarded. Otherwise, on crowded roads, all bunch up and then race each
  other to leave ever earlier.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from kineplan.traffic.baselines.environment import CityEnv, Observation
from kineplan.traffic.day import Day
from kineplan.traffic.scenario import Floats, Offsets, Scenario
from kineplan.traffic.simulation import Simulation

Layers = list[tuple[jax.Array, jax.Array]]
BUMPS = 48
NEVER = -1e9
"""The logit of a route that a trip lacks."""


class Training(NamedTuple):
    """How the policy learns."""

    width: int = 64
    learning_rate: float = 5e-3
    """Adam's. It falls to zero along a cosine, as `entropy` does."""
    entropy: float = 0.1
    """The weight of the entropy of departure times, in utils."""
    updates: int = 4
    """Steps of Adam on each day."""
    clip: float = 0.02
    """A day's data stop pushing a probability once they have changed it by this share, as in PPO."""
    spread: float = 1800.0
    """The scale, in seconds, of the logistic distribution of departures that the policy starts with."""
    step: int = 10
    """Minutes between decisions."""


def train(
    scenario: Scenario,
    epochs: int = 100,
    seed: int = 0,
    training: Training = Training(),  # noqa: B008
) -> Iterator[Day]:
    """Yield the given day, then that of each epoch."""
    env, random = CityEnv(scenario, step=training.step), np.random.default_rng(seed)
    yield Simulation(scenario, seed=seed).finish()
    habit = _habit(env, training)
    sizes = [len(_features(env.reset(seed=seed)[0])), *[training.width] * 3, habit[0].size]
    layers = _new_layers(sizes, random)
    moments = _ADAM.init(layers)
    for epoch in range(epochs):
        (observation, _), inputs, chances = env.reset(), [], []
        for logits in habit:
            inputs.append(_features(observation))
            chances.append(np.asarray(_chances(layers, inputs[-1], logits)))
            observation, *_, info = env.step(chances[-1][:, 1:])
        yield info["day"]
        fade = (1 + np.cos(np.pi * epoch / epochs)) / 2
        values = _values(env, info, fade * training.entropy)
        batch = np.array(inputs), habit, np.array(chances), values
        for _ in range(training.updates):
            layers, moments = _update(layers, moments, batch, fade * training.learning_rate, training.clip)


def _features(observation: Observation) -> np.ndarray:
    bumps = np.exp(-0.5 * (BUMPS * observation["time"] - np.arange(BUMPS)) ** 2)
    return np.concatenate([observation["time"], bumps, observation["probes"].ravel()], dtype=np.float32)


def _habit(env: CityEnv, training: Training) -> np.ndarray:
    """By step, trip and choice (stay, then each route), the logits to which the network adds its own."""
    roomy = replace(env.scenario.settings, flow_factor=1e6)  # Queues would make the later trips late.
    given = Simulation(replace(env.scenario, settings=roomy)).finish()
    logits = np.full((len(env.times), len(env.trips), 1 + env.most_routes), NEVER, np.float32)
    logits[:, :, 0] = 0
    for number, trip in enumerate(env.trips):
        usual = np.median(np.nan_to_num(given.departure[trip.origins], nan=env.times[-1]))
        hazard = np.log(60 * training.step / training.spread) - np.logaddexp(
            0, (usual - env.times) / training.spread
        )
        logits[:, number, 1 : 1 + len(trip.routes)] = hazard[:, None] - np.log(len(trip.routes))
    return logits


def _new_layers(sizes: list[int], random: np.random.Generator) -> Layers:
    """The last layer starts at zero, which leaves the habit as it is."""
    scales = [0.5, *(np.sqrt(2 / size) for size in sizes[1:-2]), 0]
    return [
        (jnp.asarray(random.normal(0, scale, (ins, outs)), jnp.float32), jnp.zeros(outs, jnp.float32))
        for scale, ins, outs in zip(scales, sizes[:-1], sizes[1:], strict=True)
    ]


def _log_chances(layers: Layers, inputs: jax.Array, habit: jax.Array) -> jax.Array:
    for weights, bias in layers[:-1]:
        inputs = jax.nn.relu(inputs @ weights + bias)
    weights, bias = layers[-1]
    return jax.nn.log_softmax(habit + (inputs @ weights + bias).reshape(habit.shape))


@jax.jit
def _chances(layers: Layers, inputs: jax.Array, habit: jax.Array) -> jax.Array:
    return jnp.exp(_log_chances(layers, inputs, habit))


_ADAM = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam())


@jax.jit
def _update(
    layers: Layers, moments: optax.OptState, batch: tuple[jax.Array, ...], rate: float, clip: float
) -> tuple[Layers, optax.OptState]:
    inputs, habit, chances, values = batch

    def gain(layers: Layers) -> jax.Array:
        change = _log_chances(layers, inputs, habit) - jnp.log(chances + 1e-30)
        return jnp.minimum(values * change, jnp.abs(values) * clip).sum()

    steps, moments = _ADAM.update(jax.grad(gain)(layers), moments)
    return jax.tree.map(lambda weight, step: weight + rate * step, layers, steps), moments


def _values(env: CityEnv, info: dict[str, Any], entropy: float) -> np.ndarray:
    """By step, trip and choice: how much better than all who were waiting did those who chose so, summed."""
    day, steps, routes, count = info["day"], info["steps"], info["routes"], len(env.times)
    values = np.zeros((count, len(env.trips), 1 + env.most_routes), np.float32)
    arrival = day.arrival.copy()
    arrival[day.scenario.population.first[day.scenario.population.person]] = -1
    for number, trip in enumerate(env.trips):
        acts = trip.origins
        _, choice, alike = np.unique(steps[acts], return_inverse=True, return_counts=True)
        score = _surprise(day, acts) - entropy * np.log(alike[choice])
        left, came = steps[acts] >= 0, np.searchsorted(env.times, arrival[acts], side="right")
        step, gone = steps[acts[left]], np.where(left, steps[acts] + 1, count)
        total, waiting = (
            np.cumsum(np.bincount(came, each, count + 1) - np.bincount(gone, each, count + 1))
            for each in (score, None)
        )
        lead = score[left] - total[step] / waiting[step]
        np.add.at(values[:, number], (step, 1 + routes[acts[left]]), lead)
        values[:, number, 0] = -values[:, number].sum(axis=1)
    return values / (np.abs(values).sum() + 1e-12)


def _surprise(day: Day, acts: Offsets) -> Floats:
    """The scores of those at `acts`, less the mean of those who arrived there at about the same time."""
    score = day.score[day.scenario.population.person[acts]]
    peers = np.unique(np.nan_to_num(day.arrival[acts]) // 600, return_inverse=True)[1]
    return score - (np.bincount(peers, score) / np.bincount(peers))[peers]
