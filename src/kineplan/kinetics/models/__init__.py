"""A reaction network and its formats: expressions, the text format, SBML, and the tables that kernels run."""
