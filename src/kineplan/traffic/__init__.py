"""Plan, simulate, track and steer the traffic of a city."""
