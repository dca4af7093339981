"""The options for traffic counts."""

from typing import Annotated

import typer

CountScale = Annotated[
    float | None,
    typer.Option(
        metavar="FACTOR",
        help="The counted vehicles that a simulated one stands for.  [default: 1 ÷ flow factor]",
    ),
]
