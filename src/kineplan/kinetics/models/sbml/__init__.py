"""SBML levels 2 and 3, read with libSBML. What has no exact stochastic meaning is refused by name."""
