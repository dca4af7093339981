"""`summary.json`: a run's main figures, for scripts."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kineplan import __version__

FORMAT_VERSION = 1


def write_summary(summary: Mapping[str, Any], path: Path) -> None:
    """Write the figures, with the versions of the format and of kineplan. What is not finite becomes null."""
    content = {"format_version": FORMAT_VERSION, "version": __version__, **summary}
    text = json.dumps(content, default=lambda array: array.tolist())
    strict = json.loads(text, parse_constant=lambda _: None)
    path.write_text(json.dumps(strict, indent=2) + "\n", encoding="utf-8")
