"""The options for traffic counts."""

from pathlib import Path
from typing import Annotated

import typer

CountsFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Traffic counts: MATSim's, or a table of link, time and volume."),
]
CountScale = Annotated[
    float | None,
    typer.Option(
        metavar="FACTOR",
        help="The counted vehicles that a simulated one stands for.  [default: 1 ÷ flow factor]",
    ),
]
