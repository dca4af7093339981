"""The paper's neural policy gradient: maximise Σ V log p(a | x) over the weights of a network.

Here x is an observation, a is a choice, and V is its advantage: how much better it did than the others.
The network has three hidden layers. It sees the time and the last hour's probe counts, and gives the chance
that someone who waits for a trip stays, or leaves by each route. An epoch is one day in `CityEnv` and a few
steps of Adam. It goes beyond the plain method in four ways:

- Each traveller's choices are weighted by her own score, so a day gives thousands of samples and not one.
- What she could expect anyway, given her day so far, is taken off that score.
- The network starts from the given departures, spread out. It also gets the time in a Gaussian basis.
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

from kineplan.traffic.base.arrays import Floats, Offsets
from kineplan.traffic.baselines.environment import CityEnv, Observation
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.simulation.day import Day
from kineplan.traffic.simulation.simulator import Simulation

Layers = list[tuple[jax.Array, jax.Array]]
"""The weights and the biases of each layer."""
TIME_BASIS = 48
"""The number of Gaussian basis functions, evenly spaced over the day, that encode the time."""
IMPOSSIBLE = -1e9
"""The logit of a route that a trip lacks."""


class Training(NamedTuple):
    """How the policy learns."""

    width: int = 64
    """The units in each hidden layer."""
    learning_rate: float = 1e-3
    """Adam's. It falls to zero along a cosine, as `entropy` does.

    A higher rate learns sooner, but on crowded roads the policy then drifts away from its best day.
    """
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
    """Yield the given day, then that of each epoch.

    Args:
        scenario: It must fit a token network.
        epochs: How many days to learn from.
        seed: The same seed gives the same days.
        training: The settings of the network and its updates.
    """
    env = CityEnv(scenario, step=training.step)
    random = np.random.default_rng(seed)
    yield Simulation(scenario, seed=seed).finish()
    base_logits = _base_logits(env, training)
    observation, _ = env.reset(seed=seed)
    sizes = [len(_features(observation)), training.width, training.width, training.width, base_logits[0].size]
    layers = _new_layers(sizes, random)
    adam_state = _ADAM.init(layers)
    for epoch in range(epochs):
        observation, _ = env.reset()
        inputs = []
        probabilities = []
        for logits in base_logits:
            inputs.append(_features(observation))
            probabilities.append(np.asarray(_probabilities(layers, inputs[-1], logits)))
            observation, *_, info = env.step(probabilities[-1][:, 1:])
        yield info["day"]
        decay = (1 + np.cos(np.pi * epoch / epochs)) / 2
        advantages = _advantages(env, info, decay * training.entropy)
        batch = np.array(inputs), base_logits, np.array(probabilities), advantages
        for _ in range(training.updates):
            layers, adam_state = _update(
                layers, adam_state, batch, decay * training.learning_rate, training.clip
            )


def _features(observation: Observation) -> np.ndarray:
    """The network's input: the time, plain and in the basis, and the probe counts."""
    basis = np.exp(-0.5 * (TIME_BASIS * observation["time"] - np.arange(TIME_BASIS)) ** 2)
    return np.concatenate([observation["time"], basis, observation["probes"].ravel()], dtype=np.float32)


def _base_logits(env: CityEnv, training: Training) -> np.ndarray:
    """By step, trip and choice (stay, then each route), the logits to which the network adds its own."""
    uncongested = replace(env.scenario.settings, flow_factor=1e6)  # Queues would make the later trips late.
    given = Simulation(replace(env.scenario, settings=uncongested)).finish()
    logits = np.full((len(env.times), len(env.trips), 1 + env.most_routes), IMPOSSIBLE, np.float32)
    logits[:, :, 0] = 0
    for number, trip in enumerate(env.trips):
        usual = np.median(np.nan_to_num(given.departure[trip.origins], nan=env.times[-1]))
        hazard = np.log(60 * training.step / training.spread) - np.logaddexp(
            0, (usual - env.times) / training.spread
        )
        logits[:, number, 1 : 1 + len(trip.routes)] = hazard[:, None] - np.log(len(trip.routes))
    return logits


def _new_layers(sizes: list[int], random: np.random.Generator) -> Layers:
    """The last layer starts at zero, which leaves the base logits as they are."""
    scales = [0.5, *(np.sqrt(2 / size) for size in sizes[1:-2]), 0]
    return [
        (jnp.asarray(random.normal(0, scale, (ins, outs)), jnp.float32), jnp.zeros(outs, jnp.float32))
        for scale, ins, outs in zip(scales, sizes[:-1], sizes[1:], strict=True)
    ]


def _log_probabilities(layers: Layers, inputs: jax.Array, base_logits: jax.Array) -> jax.Array:
    for weights, bias in layers[:-1]:
        inputs = jax.nn.relu(inputs @ weights + bias)
    weights, bias = layers[-1]
    return jax.nn.log_softmax(base_logits + (inputs @ weights + bias).reshape(base_logits.shape))


@jax.jit
def _probabilities(layers: Layers, inputs: jax.Array, base_logits: jax.Array) -> jax.Array:
    return jnp.exp(_log_probabilities(layers, inputs, base_logits))


_ADAM = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam())


@jax.jit
def _update(
    layers: Layers, adam_state: optax.OptState, batch: tuple[jax.Array, ...], rate: float, clip: float
) -> tuple[Layers, optax.OptState]:
    """One step of Adam up the clipped objective, on one day's data."""
    inputs, base_logits, probabilities, advantages = batch

    def objective(layers: Layers) -> jax.Array:
        change = _log_probabilities(layers, inputs, base_logits) - jnp.log(probabilities + 1e-30)
        return jnp.minimum(advantages * change, jnp.abs(advantages) * clip).sum()

    steps, adam_state = _ADAM.update(jax.grad(objective)(layers), adam_state)
    return jax.tree.map(lambda weight, step: weight + rate * step, layers, steps), adam_state


def _advantages(env: CityEnv, info: dict[str, Any], entropy: float) -> np.ndarray:
    """By step, trip and choice: how much better than all who were waiting did those who chose so, summed."""
    day = info["day"]
    steps = info["steps"]
    routes = info["routes"]
    count = len(env.times)
    advantages = np.zeros((count, len(env.trips), 1 + env.most_routes), np.float32)
    arrival = day.arrival.copy()
    arrival[day.scenario.population.first[day.scenario.population.person]] = -1
    for number, trip in enumerate(env.trips):
        origins = trip.origins
        _, choice, alike = np.unique(steps[origins], return_inverse=True, return_counts=True)
        # The entropy bonus: a step that many chose is worth less.
        score = _excess_scores(day, origins) - entropy * np.log(alike[choice])
        left = steps[origins] >= 0
        came = np.searchsorted(env.times, arrival[origins], side="right")
        step = steps[origins[left]]
        gone = np.where(left, steps[origins] + 1, count)
        # By step: the total score of those who were waiting, and their number.
        total = np.cumsum(np.bincount(came, score, count + 1) - np.bincount(gone, score, count + 1))
        waiting = np.cumsum(np.bincount(came, minlength=count + 1) - np.bincount(gone, minlength=count + 1))
        advantage = score[left] - total[step] / waiting[step]
        np.add.at(advantages[:, number], (step, 1 + routes[origins[left]]), advantage)
        advantages[:, number, 0] = -advantages[:, number].sum(axis=1)
    return advantages / (np.abs(advantages).sum() + 1e-12)


def _excess_scores(day: Day, origins: Offsets) -> Floats:
    """The scores of those at `origins`, less the mean of those who arrived there at about the same time."""
    score = day.score[day.scenario.population.person[origins]]
    peers = np.unique(np.nan_to_num(day.arrival[origins]) // 600, return_inverse=True)[1]
    return score - (np.bincount(peers, score) / np.bincount(peers))[peers]
