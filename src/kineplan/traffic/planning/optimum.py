"""The epochs that seek the system optimum: the greatest total score.

Each traveller pays the full marginal cost of her tokens, so what is best for her is best for all. Moves start
wide and cautious, and end few and fine.
"""

from kineplan.traffic.model.plans import Plans
from kineplan.traffic.planning.choice.context import DrawSettings
from kineplan.traffic.planning.ledger.quiet import links_to_be_quiet
from kineplan.traffic.planning.ledger.sheltered import sheltered_links
from kineplan.traffic.planning.ledger.spillback import gridlock_share, price_spillback, without_spillback
from kineplan.traffic.planning.priority import round_size
from kineplan.traffic.planning.search import ROUTING, Proposal, Search

FIRST_NOISE = 300.0
"""The seconds of noise that even punctual plans allow for at first. It ends halfway through the run.

Gaps that early draws find to the second are soon gone, as others change their plans.
"""
FULL_SMOOTHING_NOISE = 180.0
"""With fewer seconds of noise, some of a day's luck holds, so the smoothing is less in proportion."""


def next_plans(search: Search) -> Proposal | None:
    if search.epoch == 0 and search.empty_road_plans:
        return _fill_empty_roads(search, search.empty_road_plans)
    return _improve(search)


def _fill_empty_roads(search: Search, plans: Plans) -> Proposal:
    """Everyone draws, onto roads that hold only those who do not follow. No given gridlock is inherited.

    If all follow, they see the loads that are to come.
    """
    planner = search.planner
    options = search.options
    scenario = search.scenario
    settings = _settings(search, 0)._replace(
        least_gain=options.least_gain / 3, widening=float(options.first_widening)
    )
    persons, settings, batches = search.round(
        search.day_of(scenario.plans), search.count(1), options.first_batch, settings
    )
    _price_spillback(search)
    if not search.follows.all():
        search.refit(search.day_of(scenario.plans), persons, noise=0.0)
        return Proposal(planner.draw(persons, settings, batches, together=True), persons)
    search.forget_day()
    times, _, transit = search.empty_road
    quiet = links_to_be_quiet(scenario, plans.legs, times.leg_departure, settings.noise)
    planner.keeper.simplify(sheltered_links(scenario), quiet)
    if len(scenario.capacity_factors.link):  # Go round incidents before waiting them out.
        planner.start(plans, times, transit)
        plans = planner.draw(persons, DrawSettings(window=0.0), batches, book=False)
    ways = search.finder.ways(plans.legs, times.departure, persons, search.random(ROUTING))
    planner.start(plans, times, transit, ways)
    planner.keeper.make_room(plans.legs.route_links)
    return Proposal(planner.draw(persons, settings, batches, together=True, extrapolate=True), persons)


def _improve(search: Search) -> Proposal | None:
    """Those who lose most draw again. After a gridlock many do, as freely as at first, and may move far."""
    options = search.options
    day = search.day_of(search.progress.plans)
    if gridlock_share(day) > options.gridlock_share:
        day = without_spillback(day)
        settings = _settings(search, 0)._replace(window=options.rescue_window)
        round_ = search.round(day, search.count(options.share.first), options.first_batch, settings)
    else:
        count = round_size(search.request, search.progress.history, search.follows)
        if count is None:
            return None
        round_ = search.round(day, count, options.batch, _settings(search, search.epoch))
    _price_spillback(search)
    search.refit(day, round_.persons, round_.settings.noise)
    del day  # It is large, and the planner has what it needs of it.
    return Proposal(search.planner.draw(*round_), round_.persons)


def _settings(search: Search, epoch: int) -> DrawSettings:
    options = search.options
    epochs = search.request.epochs
    noise = max(60.0 * search.request.jitter, FIRST_NOISE * (1 - 2 * epoch / epochs))
    smoothed = min(1.0, noise / FULL_SMOOTHING_NOISE)
    return DrawSettings(
        noise=noise,
        noise_weight=options.noise_weight.at(epoch, epochs) if noise else 0.0,
        smoothing=smoothed * options.smoothing,
        search_smoothing=smoothed * options.search_smoothing,
        temperature=options.temperature.at(epoch, epochs),
        least_gain=options.least_gain,
        window=options.window.at(epoch, epochs),
        step=max(DrawSettings().step, noise / 2),  # Nearer candidates would have the same luck.
    )


def _price_spillback(search: Search) -> None:
    weight = 2.0 ** min(search.progress.gridlocks, search.options.gridlock_doublings)
    price_spillback(search.planner.keeper.ledger, search.planner.scenario, search.options, weight)
