"""Tracking a city from the counts of a few probe vehicles, and from loop detectors' volumes.

A probe is a car that reports which link it is on. Probes say little about other vehicles, except through
causes that many share. Those are the hidden state: the day's demand, lateness and punctuality, and incidents,
which are losses of capacity that nobody announced. Given them, the queue model says where everyone is.

    observations    what the tracker is told at one time
    ensemble        simulated days, which say what traffic to expect on each link, now and later
    learning        infers a `belief` of the day's `conditions`, from the sums of `evidence`
    detection       runs the filter of `link_model` on the links that need it, and so finds `incidents`
    loops           the volumes to expect at detectors
    members         the ensemble's days, each drawn from what has been inferred
    misfit          how far they are still off
    estimation      makes the `estimates` of one time from all these
    tracker         takes them through one observation after another
    track_day       `track`, which takes a tracker through a whole record and gives a `track_result`
    probe_sampling  probe counts from a simulated day
    kinetic_rates   `kinetic_model`, the paper's form of the same traffic
"""
