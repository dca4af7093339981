"""A modeller's own tables: a scenario from links, nodes and trips, and probe counts.

    importing   `import_scenario`, which finds the tables and calls the others in turn
    graphs      an OSMnx graph as tables of links and nodes
    link_table  those tables as a network, in the `units` that are stated and with a checked `geometry`
    trip_ends   the links at which each trip begins and ends
    trip_table  the trips as persons, with plans and scoring
    probes      `read_probes`

A column may have any of several names, which are listed in tuples. Faults are gathered in a `Problems`, so
that one run names many, and so are notes on whatever had to be assumed.
"""
