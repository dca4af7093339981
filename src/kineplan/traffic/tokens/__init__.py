"""A scenario as a stochastic kinetic model: vehicles by location are its species, and moves its reactions.

    controlled  `token_network`, the paper's model, in which tokens send people off along routes
    builder     its species, reactions and rewards
    cohorts     the people who share a day, and the routes of their trips
    fitted      `fitted_network`, a model without control, at the rates of simulated days

Times are seconds in both models. The controlled one needs many people to share each trip. The fitted one
takes a city of any size.
"""

from kineplan.traffic.tokens.controlled import Outcome, TokenNetwork, token_network
from kineplan.traffic.tokens.fitted import FittedNetwork, fitted_network

__all__ = ["FittedNetwork", "Outcome", "TokenNetwork", "fitted_network", "token_network"]
