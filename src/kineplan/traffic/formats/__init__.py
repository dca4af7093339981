"""Traffic files in and out: MATSim's formats, GMNS and plain tables. Nothing else knows a file format."""

from kineplan.traffic.formats.kept import select_persons
from kineplan.traffic.formats.reading import read_scenario

__all__ = ["read_scenario", "select_persons"]
