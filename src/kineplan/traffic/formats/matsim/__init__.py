"""MATSim's files. `reading` makes a scenario of them, and `export` writes one back."""
