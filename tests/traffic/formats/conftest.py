"""A tiny town as MATSim files, of which each test changes one part.

A --ab--> B --bc--> C --cd--> D --da--> A,  and a slower way  B --be--> E --ec--> C
"""

import json

import pytest

from kineplan import InputError
from kineplan.traffic.formats import read_scenario

NODES = {"A": (0, 0), "B": (1000, 0), "C": (2000, 0), "D": (1000, -1000), "E": (1500, 500)}
LINKS = {"ab": 1000, "bc": 1000, "cd": 1500, "da": 1500, "be": 800, "ec": 800}
NETWORK = "\n".join(
    [
        "<network><nodes>",
        *(f'<node id="{node}" x="{x}" y="{y}"/>' for node, (x, y) in NODES.items()),
        '</nodes><links capperiod="01:00:00">',
        *(
            f'<link id="{link}" from="{link[0].upper()}" to="{link[1].upper()}" length="{length}" '
            f'freespeed="10" capacity="1800" permlanes="1"></link>'
            for link, length in LINKS.items()
        ),
        "</links></network>",
    ]
)
PLANS = """<population>
<person id="ann"><plan selected="yes">
<activity type="home" link="ab" end_time="08:00:00"/>
<leg mode="car"></leg>
<activity type="work" link="cd"/>
</plan></person>
</population>"""
CONFIG = """<config>
<module name="network"><param name="inputNetworkFile" value="network.xml"/></module>
<module name="plans"><param name="inputPlansFile" value="plans.xml"/></module>
<module name="scoring">
<param name="activityType_0" value="home"/><param name="activityTypicalDuration_0" value="12:00:00"/>
<param name="activityType_1" value="work"/><param name="activityTypicalDuration_1" value="08:00:00"/>
</module>
</config>"""


class Town:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        for name, text in {"network": NETWORK, "plans": PLANS, "config": CONFIG}.items():
            self.write(name, text)

    def write(self, name, text):
        (self.folder / f"{name}.xml").write_text(text, encoding="utf-8")
        return self

    def edit(self, name, *changes):
        """Replace each text in `changes` by the one after it."""
        text = (self.folder / f"{name}.xml").read_text(encoding="utf-8")
        for old, new in zip(changes[::2], changes[1::2], strict=True):
            assert old in text
            text = text.replace(old, new)
        return self.write(name, text)

    def set(self, module, *sets, **params):
        inner = "".join(sets) + self.params(**params)
        return self.edit("config", "</config>", f'<module name="{module}">{inner}</module>\n</config>')

    def params(self, kind=None, *sets, **params):
        inner = "".join(f'<param name="{name}" value="{value}"/>' for name, value in params.items())
        return f'<parameterset type="{kind}">{inner}{"".join(sets)}</parameterset>' if kind else inner

    def route(self, links):
        return self.edit("plans", "</leg>", f'<route type="links">{links}</route></leg>')

    def ban(self, *following):
        """Forbid these links after ab."""
        ban = (
            f'<attribute name="disallowedNextLinks" class="x">{json.dumps({"car": [following]})}</attribute>'
        )
        return self.edit(
            "network", '</link>\n<link id="bc"', f'<attributes>{ban}</attributes></link>\n<link id="bc"'
        )

    def read(self):
        return read_scenario(self.folder)

    def driven(self):
        scenario = self.read()
        return " ".join(scenario.network.link_ids[scenario.plans.legs.route_links])

    def faults(self):
        with pytest.raises(InputError) as error:
            self.read()
        return str(error.value).replace(f"{self.folder}/", "")


@pytest.fixture
def town(tmp_path):
    return Town(tmp_path / "town")
