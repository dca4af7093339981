"""Traffic files in and out: MATSim's formats, GMNS and plain tables. Nothing else knows a file format."""

from kineplan.traffic.formats.events import write_events
from kineplan.traffic.formats.export import write_scenario
from kineplan.traffic.formats.importing import import_scenario
from kineplan.traffic.formats.incidents import read_incidents
from kineplan.traffic.formats.kept import select_persons
from kineplan.traffic.formats.plans import write_plans
from kineplan.traffic.formats.probes import read_probes
from kineplan.traffic.formats.reading import read_scenario
from kineplan.traffic.formats.results import write_geojson, write_tables
from kineplan.traffic.formats.tolls import read_tolls, write_tolls

__all__ = [
    "import_scenario",
    "read_incidents",
    "read_probes",
    "read_scenario",
    "read_tolls",
    "select_persons",
    "write_events",
    "write_geojson",
    "write_plans",
    "write_scenario",
    "write_tables",
    "write_tolls",
]
