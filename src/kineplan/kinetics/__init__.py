"""Stochastic kinetic models: simulate, filter and optimise any reaction network.

    sir = Model(["S + I -> 2 I @ beta", "I -> R @ 0.01"], {"S": 999, "I": 1}, {"beta": 1e-4})
    infected = simulate(sir, until=250, runs=10_000, seed=1)["I"]

Its four parts each import only those before them: `models`, `simulation`, `inference` and `control`.

Equation numbers are those of Yang, Vereshchaka and Dong (2019), "Optimizing complex interaction dynamics in
critical infrastructure with a stochastic kinetic model".
"""

from kineplan.kinetics.control.policy_search import Policy, optimize
from kineplan.kinetics.inference.cloud import Cloud
from kineplan.kinetics.inference.data import History, read_observations
from kineplan.kinetics.inference.dynamics import Propagator
from kineplan.kinetics.inference.fitting import Fit, fit
from kineplan.kinetics.inference.forecasts import Forecast
from kineplan.kinetics.inference.free_parameters import Control
from kineplan.kinetics.inference.observations import (
    Binomial,
    Gaussian,
    NegativeBinomial,
    Observation,
    Poisson,
)
from kineplan.kinetics.inference.particle_filter import Filtered, ImpossibleObservationError, ParticleFilter
from kineplan.kinetics.inference.posterior import Posterior, read_posterior, sample_posterior
from kineplan.kinetics.inference.profiles import Profile
from kineplan.kinetics.models.model import Model
from kineplan.kinetics.models.reading import read_model
from kineplan.kinetics.models.schedule import Schedule
from kineplan.kinetics.simulation.ensembles import Ensemble, Moments, moments, simulate
from kineplan.kinetics.simulation.runner import Engine, ExplosionError
from kineplan.kinetics.simulation.trajectories import Trajectory, trajectories

__all__ = [
    "Binomial",
    "Cloud",
    "Control",
    "Engine",
    "Ensemble",
    "ExplosionError",
    "Filtered",
    "Fit",
    "Forecast",
    "Gaussian",
    "History",
    "ImpossibleObservationError",
    "Model",
    "Moments",
    "NegativeBinomial",
    "Observation",
    "ParticleFilter",
    "Poisson",
    "Policy",
    "Posterior",
    "Profile",
    "Propagator",
    "Schedule",
    "Trajectory",
    "fit",
    "moments",
    "optimize",
    "read_model",
    "read_observations",
    "read_posterior",
    "sample_posterior",
    "simulate",
    "trajectories",
]
