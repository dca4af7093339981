"""Tracking a city from the counts of a few probe vehicles.

A probe is a car that reports which link it is on. Probes say little about other vehicles unless something
holds them all up. So the hidden state is each link's capacity, and an incident is a loss of capacity that
nobody announced.

    ensemble        simulated days, which say what traffic to expect on each link, now and later
    detection       picks the links that have more probes than expected, and keeps the incidents found
    link_filter     the particle filter on those links; `link_model` moves its `particles`
    tracker         joins the filter and the ensemble into the `estimates` of one time
    track_day       `track`, which takes a tracker through a record of counts and gives a `track_result`
    probe_sampling  probe counts from a simulated day
    kinetic_rates   `kinetic_model`, the paper's form of the same traffic
"""
