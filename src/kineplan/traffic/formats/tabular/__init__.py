"""A modeller's own tables: a scenario from links, nodes and trips, and probe counts.

    importing    `import_scenario`, which calls the others in turn
    sources      finds the tables and opens them
    gmns         the files of a GMNS folder
    tntp         TNTP's files as tables of links, nodes and trips
    graphs       an OSMnx graph as tables of links and nodes, with its `speed_limits`
    link_table   those tables as a network, with its `directions`, `uses`, `units` and a checked `geometry`
    centroids    the nodes that no trip passes through
    trip_ends    the links at which each trip begins and ends
    trip_table   the trips as persons, with plans and scoring
    time_of_day  GMNS's changes to links during the day
    incidents    `read_incidents`
    probes       `read_probes`
    counts       `read_counts`
    link_column  the links that those three name
    mode_shares  `read_mode_shares`

A column may have any of several names, which are listed in tuples. Faults are gathered in a `Problems`, so
that one run names many, and so are notes on whatever had to be assumed.
"""
