"""Reading a model from a file, in the text format or in SBML."""

from kineplan.errors import InputError
from kineplan.kinetics.models.model import Model
from kineplan.kinetics.models.text_format import parse_model
from kineplan.outputs import StrPath
from kineplan.tables import read_text

MAX_MODEL_BYTES = 100_000_000


def read_model(path: StrPath, *, scale: float | None = None) -> Model:
    """Read a model from a text file or from SBML, plain or compressed.

    `scale` is for SBML: the number of molecules in its unit of substance. By default it follows from the
    units that the file declares. `Model.scale` has the number that was used.
    """
    text = read_text(path, MAX_MODEL_BYTES)
    if text.lstrip().startswith("<"):
        from kineplan.kinetics.models.sbml.reader import parse_sbml

        return Model(parse_sbml(text, str(path), scale))
    if scale is not None:
        raise InputError(f"{path} is in counts already. scale applies to SBML only.")
    return Model(parse_model(text.split("\n"), {}, {}, str(path)))
