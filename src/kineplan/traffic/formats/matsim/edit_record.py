"""What `edit` has changed, as an instruction in the config. MATSim passes over it."""

import json

from kineplan.traffic.formats.problems import Problems

INSTRUCTION = "kineplan-edits"
FORMAT_VERSION = 1


def record_text(edits: tuple[str, ...]) -> str:
    """JSON that cannot end the instruction early."""
    return json.dumps({"format_version": FORMAT_VERSION, "edits": edits}, indent=1).replace(">", "\\u003e")


def read_record(text: str, problems: Problems) -> tuple[str, ...]:
    try:
        return tuple(map(str, json.loads(text)["edits"])) if text else ()
    except (ValueError, LookupError, TypeError):
        problems.notes.append(
            f"The config's {INSTRUCTION} is damaged, so reports cannot say what was changed."
        )
        return ()
