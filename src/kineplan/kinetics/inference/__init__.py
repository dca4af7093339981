"""Hidden states and parameters from data: filtering and fitting. It imports `simulation`."""
