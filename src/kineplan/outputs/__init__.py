"""Writing results: whole or not at all, never over a user's files, and with text that stays text."""

from kineplan.outputs.folders import folder_for_interrupted, output_folder, refuse_overwrite
from kineplan.outputs.scratch import StrPath, output_file
from kineplan.outputs.summary import write_summary
from kineplan.outputs.tables import write_table

__all__ = [
    "StrPath",
    "folder_for_interrupted",
    "output_file",
    "output_folder",
    "refuse_overwrite",
    "write_summary",
    "write_table",
]
