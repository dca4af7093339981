"""`python -m kineplan`."""

from kineplan.cli import main

main()
