"""What all traffic results share: a few rows of headline figures, a summary, and files."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kineplan.outputs import StrPath, output_folder, write_summary
from kineplan.traffic.scenario import Scenario

if TYPE_CHECKING:
    import pandas as pd


class Result(ABC):
    """Prints as a small table, in a terminal or a notebook, and writes itself to a folder."""

    if TYPE_CHECKING:

        @property
        def scenario(self) -> Scenario: ...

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

    def write(self, folder: StrPath, *extras: Callable[[Any, Path], object]) -> None:
        """Write all files or, on an error, none. Each of `extras` gets the result and a folder to add to."""
        with output_folder(folder, inputs=self.scenario.inputs) as scratch:
            self.write_files(scratch)
            write_summary(self.summary, scratch / "summary.json")
            for extra in extras:
                extra(self, scratch)

    @property
    def table(self) -> "pd.DataFrame":
        """The headline figures."""
        import pandas as pd

        return pd.DataFrame.from_dict(self.figures(), orient="index")

    def __repr__(self) -> str:
        return self.table.to_string(float_format="{:.2f}".format, na_rep="")

    def _repr_html_(self) -> str:
        return self.table.to_html(float_format="{:.2f}".format, na_rep="")


def finite_mean(values: np.ndarray) -> float:
    """The mean of the values that are not NaN; NaN if there are none."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan
