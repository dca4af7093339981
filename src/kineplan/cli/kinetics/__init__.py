"""`kineplan kinetics`."""

import typer

from kineplan.cli.kinetics import inferring, optimizing, simulating

app = typer.Typer(no_args_is_help=True, help="Simulate, fit and optimise a stochastic reaction network.")
app.command()(simulating.simulate)
app.command("filter")(inferring.filter_)
app.command()(inferring.fit)
app.command()(inferring.posterior)
app.command()(optimizing.optimize)
