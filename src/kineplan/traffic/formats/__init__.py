"""Traffic files in and out: MATSim's formats, GMNS and plain tables. Nothing else knows a file format."""

from kineplan.traffic.formats.geojson import write_geojson
from kineplan.traffic.formats.matsim.events import write_events
from kineplan.traffic.formats.matsim.export import write_scenario
from kineplan.traffic.formats.matsim.plans_writing import write_plans
from kineplan.traffic.formats.matsim.reading import read_plans, read_scenario
from kineplan.traffic.formats.matsim.tables import write_tables
from kineplan.traffic.formats.matsim.tolls import read_tolls, write_tolls
from kineplan.traffic.formats.tabular.counts import read_counts
from kineplan.traffic.formats.tabular.importing import import_scenario
from kineplan.traffic.formats.tabular.incidents import read_incidents
from kineplan.traffic.formats.tabular.probes import read_probes
from kineplan.traffic.model.sampling import select_persons

__all__ = [
    "import_scenario",
    "read_counts",
    "read_incidents",
    "read_plans",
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
