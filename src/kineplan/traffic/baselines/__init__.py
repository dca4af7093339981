"""The methods that the paper compares. Each is a search for plans, judged in the one queue simulator.

    empty_road   the given departures, by the routes that are fastest on empty roads
    coevolution  MATSim's search, with the standard strategies
    neural       a policy gradient, which learns in the Gymnasium `environment`
    token_rates  the paper's Algorithm 2 on the token network
    methods      these four and kineplan's planner behind one interface
    comparison   `compare`, which runs them for several seeds and gives a `comparison_result`

A search yields one simulated day in each epoch. `environment` and `neural` need the extra "baselines".
"""
