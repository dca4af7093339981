"""`kineplan swarm`."""

import typer

app = typer.Typer(no_args_is_help=True, help="Steer a noisy team to its targets.")
