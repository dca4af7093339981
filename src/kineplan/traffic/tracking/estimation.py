"""Making an estimate: from the members and the counts, then the detector's queues, then the population."""

from dataclasses import replace

import numpy as np

from kineplan.traffic.base.arrays import Floats
from kineplan.traffic.model.links import link_parameters
from kineplan.traffic.tracking.detection import IncidentDetector
from kineplan.traffic.tracking.ensemble import Occupancy
from kineplan.traffic.tracking.estimates import LEVELS, Estimate
from kineplan.traffic.tracking.incidents import LEVEL, factors_at
from kineplan.traffic.tracking.link_model import CHANCE, FACTOR_EDGES, FACTORS, MEAN_DURATION
from kineplan.traffic.tracking.members import Members
from kineplan.traffic.tracking.misfit import Misfit

SMOOTHING = 0.6
"""Where cars are few, the members are averaged over so many times the jitter, before and after."""
FEW_CARS = 150.0
"""That average has half the weight on a link where all members together have so many cars."""
POISSON_CARS = 4.0
"""The members' dispersion is pulled towards a Poisson law's, as by so many more cars."""
LEAST_INCIDENT = 0.2
"""From this probability of an incident on, a link's estimate takes in the detector's."""


def vehicle_law(members: Members, time: float) -> tuple[Floats, Floats, Occupancy]:
    """By link, the mean and the dispersion of the vehicles before any count; and what they come from."""
    conditions = members.belief.at(np.zeros(3))
    occupancy = members.ensemble.occupancy(time, SMOOTHING * 60 * conditions.jitter)
    cars = len(members) * occupancy.vehicles
    mean = occupancy.around + (occupancy.vehicles - occupancy.around) * cars**2 / (cars**2 + FEW_CARS**2)
    # The mean of a few members is itself uncertain.
    variance = (len(members) + 1) * occupancy.vehicles_variance / conditions.demand
    dispersion = (variance + POISSON_CARS) / (cars + POISSON_CARS)
    # Nobody knows who has stayed at home, or who has come besides.
    dispersion += min(1, abs(conditions.demand - 1)) * (1 - dispersion).clip(0)
    return mean, dispersion, occupancy


def estimate_from_members(
    members: Members, misfit: Misfit, time: float, probes: Floats, share: float, doubt: float
) -> Estimate:
    """The members' traffic at a time, updated by the `probes` on each link; NaN where none were counted.

    `doubt` is the variance of the logarithm of the demand, beyond that among the members.
    """
    scenario = members.scenario
    mean, dispersion, occupancy = vehicle_law(members, time)
    unseen, variance = np.zeros((2, len(probes)))
    used = np.flatnonzero((mean > 0) | (probes > 0))
    unseen[used], variance[used] = misfit.unseen(mean[used], dispersion[used], probes[used], share)
    variance += doubt * unseen**2
    loss = _capacity_loss(members, time)
    # Further cars are queued in the members' proportion, and at least as far as they cannot all be driving.
    vehicles = unseen + np.nan_to_num(probes)
    headway = link_parameters(scenario).headway
    queued_share = occupancy.queued / np.maximum(occupancy.vehicles, 1e-9)
    overflow = vehicles - 1 - scenario.network.free_seconds / headway
    queued = np.maximum(occupancy.queued + (vehicles - mean) * queued_share, overflow).clip(0)
    widening = (variance - mean * dispersion).clip(0) * (queued / np.maximum(vehicles, 1e-9)) ** 2
    headway = _discharge_headway(headway, 1 - loss[0], queued)
    return Estimate(
        network=scenario.network,
        time=time,
        probes=probes,
        unseen=unseen,
        unseen_variance=variance,
        delay=queued * headway,
        delay_variance=(occupancy.queued_variance + widening) * headway**2,
        capacity_loss=loss,
    )


def with_queues_of(detector: IncidentDetector, members: Members, estimate: Estimate) -> Estimate:
    """`estimate`, changed in place on the links where an incident is probable or the members have one."""
    posterior = detector.posterior
    posterior = posterior.only((posterior.had_incident > LEAST_INCIDENT) | members.reduced[posterior.links])
    links = posterior.links
    if not len(links):
        return estimate
    scenario = members.scenario
    chance = posterior.by_state(CHANCE)
    unseen, variance = posterior.uncounted(detector.last_count[links], estimate.probes[links] >= 0)
    known = factors_at(scenario.capacity_factors, len(estimate.probes), estimate.time)[links]
    headway = link_parameters(scenario).headway[links, None]
    factor = known[:, None] * FACTORS[LEVEL]
    flow = members.ensemble.flows(links, estimate.time, 300)
    driving = flow["inflow"] * flow["drive"] - np.nan_to_num(estimate.probes[links])
    queued = (unseen - driving[:, None]).clip(0)
    seconds = _discharge_headway(headway, factor, queued)
    # The members know of spillback, and conserve people, so their vehicles take over as they learn of the
    # incident. The delay stays the detector's, which has a capacity for each length of the queue.
    likely = ((posterior.had_incident - LEAST_INCIDENT) / (1 - LEAST_INCIDENT)).clip(0, 1)
    unlearnt = (likely - members.share_reduced[links]).clip(0)
    for own, means, variances, by_state, variance_by_state in (
        (unlearnt, estimate.unseen, estimate.unseen_variance, unseen, variance),
        (
            likely,
            estimate.delay,
            estimate.delay_variance,
            queued * seconds,
            variance * seconds**2 * (queued > 0),
        ),
    ):
        mean = own * (chance * by_state).sum(axis=1) + (1 - own) * means[links]
        squared = own * (chance * (variance_by_state + by_state**2)).sum(axis=1)
        squared += (1 - own) * (variances[links] + means[links] ** 2)
        means[links] = mean
        variances[links] = (squared - mean**2).clip(0)
    estimate.capacity_loss[0, links] = 1 - known * (posterior.by_level @ FACTORS)
    cumulative = posterior.by_level.cumsum(axis=1)
    mildest, worst = ((cumulative < level).sum(axis=1) for level in LEVELS)
    estimate.capacity_loss[1, links] = 1 - known * np.where(mildest, FACTOR_EDGES[mildest], 1)
    estimate.capacity_loss[2, links] = 1 - known * np.where(worst, FACTOR_EDGES[worst + 1], 1)
    return estimate


def within_population(estimate: Estimate, members: Members) -> Estimate:
    """`estimate` with no more cars than there are drivers. The most uncertain links give up the most."""
    ensemble = members.ensemble
    drivers = ensemble.demand.mean() * ensemble.drivers
    excess = estimate.vehicles.sum() - drivers
    if excess <= 0 or not estimate.unseen_variance.any():
        return estimate
    unseen = (estimate.unseen - excess * estimate.unseen_variance / estimate.unseen_variance.sum()).clip(0)
    room = max(0.0, drivers - np.nansum(estimate.probes))
    return replace(estimate, unseen=unseen * min(1, room / max(unseen.sum(), 1e-9)))


def _capacity_loss(members: Members, time: float) -> Floats:
    """As `Estimate.capacity_loss`, from the scenario's own changes and the members' incidents."""
    known = members.scenario.capacity_factors
    links = len(members.reduced)
    loss = np.zeros((3, links))
    affected = np.union1d(known.link, np.flatnonzero(members.reduced))
    if len(affected):
        left = np.array([factors_at(windows, links, time)[affected] for windows in members.incidents])
        left *= factors_at(known, links, time)[affected]
        loss[0, affected] = 1 - left.mean(axis=0)
        loss[1:, affected] = np.quantile(1 - left, LEVELS, axis=0)
    return loss


def _discharge_headway(headway: Floats, factor: Floats, queued: Floats) -> Floats:
    """The seconds that each queued car takes to leave, given that a loss of capacity does not last."""
    return np.minimum(headway / factor, headway + MEAN_DURATION / np.maximum(queued, 1))
