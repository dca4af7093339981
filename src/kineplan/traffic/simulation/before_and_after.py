"""What the results of `plan` and `run` share."""

from typing import TYPE_CHECKING

from kineplan.traffic.model.plans import Plans
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.results import Result
from kineplan.traffic.simulation.day import Day

if TYPE_CHECKING:
    import pandas as pd


class BeforeAndAfter(Result):
    """The given day, and the one that a search ended with. The plans and the tables are the latter's."""

    before: Day
    after: Day
    cut_short: bool

    @property
    def interrupted(self) -> bool:
        return self.cut_short

    @property
    def scenario(self) -> Scenario:
        return self.after.scenario

    @property
    def plans(self) -> Plans:
        return self.after.plans

    @property
    def trips(self) -> "pd.DataFrame":
        return self.after.trips

    @property
    def persons(self) -> "pd.DataFrame":
        return self.after.persons

    @property
    def links(self) -> "pd.DataFrame":
        return self.after.links
