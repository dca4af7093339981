"""What all traffic results share: a few rows of headline figures, a summary, and files."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kineplan.outputs import StrPath, folder_for_interrupted, output_folder, write_summary
from kineplan.traffic.formats.matsim.tables import add_run_names
from kineplan.traffic.model.scenario import Scenario

if TYPE_CHECKING:
    import pandas as pd


class Result(ABC):
    """Prints as a small table, in a terminal or a notebook, and writes itself to a folder."""

    if TYPE_CHECKING:

        @property
        def scenario(self) -> Scenario: ...

    @property
    def interrupted(self) -> bool:
        """Whether Ctrl-C cut the run short."""
        return False

    @property
    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`."""

    @abstractmethod
    def figures(self) -> dict[str, dict[str, Any]]:
        """The headline figures, by row and column."""

    @abstractmethod
    def write_files(self, folder: Path) -> None:
        """Write all but the summary, with no care for what is there."""

    def write(self, folder: StrPath, *extras: Callable[[Any, Path], object]) -> Path:
        """Write all files or, on an error, none. Return the folder that has them.

        Args:
            folder: It holds one run, so an earlier run's files go. An interrupted run spares a finished one,
                and goes into a subfolder.
            extras: Each gets the result, and a folder to add files to.
        """
        folder = folder_for_interrupted(folder) if self.interrupted else Path(folder)
        with output_folder(folder, inputs=self.scenario.inputs, finished=not self.interrupted) as scratch:
            self.write_files(scratch)
            write_summary(self.summary, scratch / "summary.json")
            for extra in extras:
                extra(self, scratch)
            add_run_names(self.scenario, scratch)
        return folder

    @property
    def table(self) -> "pd.DataFrame":
        """The headline figures."""
        import pandas as pd

        return pd.DataFrame.from_dict(self.figures(), orient="index")

    def __repr__(self) -> str:
        return self.table.to_string(float_format="{:.2f}".format, na_rep="")

    def _repr_html_(self) -> str:
        return self.table.to_html(float_format="{:.2f}".format, na_rep="")


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped `plan` or `run`. `result` has the plans so far."""

    def __init__(self, result: Any):
        super().__init__()
        self.result = replace(result, cut_short=True)
