"""Tools that know nothing of traffic: array types, read-only objects, a heap and random numbers."""
