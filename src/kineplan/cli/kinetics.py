"""`kineplan kinetics`."""

import typer

app = typer.Typer(no_args_is_help=True, help="Simulate, filter and optimise a stochastic reaction network.")
