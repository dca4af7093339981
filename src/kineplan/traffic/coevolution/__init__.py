"""MATSim's co-evolutionary search: what people would do by themselves.

Everyone remembers a few plans with their scores. After each simulated day, each person draws a strategy. Most
choose among their plans. Some copy one, change its routes, times or modes, and try that. Late in the run
nobody tries anything new, so that the choices settle.

    schedule     which strategies are in force in an iteration, and with what weights
    trip_pool    all the trips that anyone remembers, each stored once
    memory       everyone's plans and their scores
    selectors    choosing a plan to carry out, and one to forget
    mutation     shifting a plan's times
    mode_choice  changing its modes
    mean_times   a day's mean travel times by link and time, on which `router` finds routes
    rerouting    new trips for a plan
    search       `Coevolution`, which steps through the iterations
    run          `run`, with its `checkpoint`, and its `run_result` that says whether it is `settling`
    endings      several days on which one search might have ended, for estimates with less noise
    regret       what a person could still gain alone
"""
