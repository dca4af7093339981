"""A city and its day, as frozen objects over NumPy arrays.

A `Scenario` joins a `Network`, a `Population` (who does what, and where) and `Plans` (when, and how they get
there). Times are seconds from midnight, unbounded. Lengths are metres. NaN means "not set". Nodes, links,
persons, activities and legs are numbered by their position. Ids are opaque strings, kept for input and
output.
"""
