"""Reading CSV tables and TOML files as people save or type them.

A table may be separated by commas, semicolons, tabs or bars, and have a title above its header, empty rows,
decimal commas, and any letter case in its header. What could mean two things is refused, never guessed.

    table = read_table("probes.csv", ["time", ("link", "link_id"), "count"])
    seconds, links, counts = table.times("time"), table.text("link"), table.numbers("count", minimum=0)
"""

from kineplan.tables.cells import loose, parse_period, parse_time
from kineplan.tables.files import files_among, has_suffix, read_chunks, read_text
from kineplan.tables.reading import MAX_TABLE_BYTES, read_table
from kineplan.tables.table import Name, Table
from kineplan.tables.toml import match_keys, read_toml

__all__ = [
    "MAX_TABLE_BYTES",
    "Name",
    "Table",
    "files_among",
    "has_suffix",
    "loose",
    "match_keys",
    "parse_period",
    "parse_time",
    "read_chunks",
    "read_table",
    "read_text",
    "read_toml",
]
