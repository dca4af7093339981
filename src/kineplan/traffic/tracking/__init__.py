"""Tracking a city from the counts of a few probe vehicles.

Probes say little about other vehicles unless something holds them all up. So the hidden state is each link's
capacity. `watch` runs the particle filter, a link to a block, wherever probes linger; `link_model` moves its
particles. `twins` simulates whole days under capacities drawn from it, which carries a queue's effects to the
rest of the city and into the future. `tracker` joins the two into an `Estimate`.
"""
