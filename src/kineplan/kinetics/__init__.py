"""Stochastic kinetic models: simulate, filter and optimise any reaction network.

    sir = Model(["S + I -> 2 I @ beta", "I -> R @ 0.01"], {"S": 999, "I": 1}, {"beta": 1e-4})
    infected = simulate(sir, until=250, runs=10_000, seed=1)["I"]

Equation numbers are those of Yang, Vereshchaka and Dong (2019), "Optimizing complex interaction dynamics in
critical infrastructure with a stochastic kinetic model".
"""

from kineplan.kinetics.cloud import Cloud
from kineplan.kinetics.controls import Control
from kineplan.kinetics.dynamics import Propagator
from kineplan.kinetics.ensembles import Ensemble, Moments, moments, simulate
from kineplan.kinetics.files import read_model, read_observations
from kineplan.kinetics.filtering import Filtered, ImpossibleObservationError, ParticleFilter
from kineplan.kinetics.fitting import Fit, fit
from kineplan.kinetics.model import Model
from kineplan.kinetics.observations import Binomial, Gaussian, Observation, Poisson
from kineplan.kinetics.paths import Trajectory, trajectories
from kineplan.kinetics.runner import Engine, ExplosionError
from kineplan.kinetics.sampling import History
from kineplan.kinetics.schedule import Schedule
from kineplan.kinetics.search import Policy, optimize

__all__ = [
    "Binomial",
    "Cloud",
    "Control",
    "Engine",
    "Ensemble",
    "ExplosionError",
    "Filtered",
    "Fit",
    "Gaussian",
    "History",
    "ImpossibleObservationError",
    "Model",
    "Moments",
    "Observation",
    "ParticleFilter",
    "Poisson",
    "Policy",
    "Propagator",
    "Schedule",
    "Trajectory",
    "fit",
    "moments",
    "optimize",
    "read_model",
    "read_observations",
    "simulate",
    "trajectories",
]
