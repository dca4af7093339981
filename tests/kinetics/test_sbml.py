import libsbml
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from kineplan import InputError
from kineplan.kinetics import Trajectory, read_model, simulate


def misses(folder, runs, seed):
    """The most times at which a variable's Z leaves ±3, or its Y ±5. Y is scaled by the sample's kurtosis."""
    result = simulate(read_model(next(folder.glob("*.xml"))), 50, steps=50, runs=runs, seed=seed)
    expected, most = pd.read_csv(next(folder.glob("*.csv"))), 0
    for name in (column.removesuffix("-mean") for column in expected if column.endswith("-mean")):
        error, sd = result[name] - expected[f"{name}-mean"].to_numpy(), expected[f"{name}-sd"].to_numpy()
        assert not error[:, sd == 0].any()
        standard = error[:, sd > 0] / sd[sd > 0]
        z = np.sqrt(runs) * standard.mean(axis=0)
        y = np.sqrt(runs) * ((standard**2).mean(axis=0) - 1) / (standard**2).std(axis=0)
        most = max(most, (abs(z) >= 3).sum(), (abs(y) >= 5).sum())
    return most


@pytest.mark.parametrize("case", range(1, 40))
def test_the_stochastic_test_suite(shared, case, kernel):
    """One miss is chance. Neighbouring times miss together, so a case with more gets one fresh sample."""
    folder = shared / "data/sbml/dsmts" / f"{case:05}"
    runs = 1000 if kernel != "lanes" and case in (5, 23) else 10_000  # Those have 90,000 events a run.
    assert misses(folder, runs, case) <= 1 or misses(folder, runs, 100 + case) <= 1


def test_biomodels(shared):
    folder = shared / "data/sbml/biomodels"
    vilar = simulate(read_model(folder / "BIOMD0000000035.xml"), 200, steps=400, seed=1)["R"][0]
    assert 6 <= ((vilar[:-1] < 500) & (vilar[1:] >= 500)).sum() <= 12  # A circadian clock, in hours.
    repressilator = simulate(read_model(folder / "BIOMD0000000012.xml"), 500, seed=1)
    assert repressilator["PX"].max() > 1000
    assert repressilator["kd_mRNA"][0, 0] == pytest.approx(np.log(2) / 2)
    with pytest.raises(InputError, match="the rate rule for G_alpha"):
        read_model(folder / "BIOMD0000000330.xml")


@pytest.mark.parametrize("number", [5, 10, 12, 26, 30, 35, 60, 65, 90, 91, 188, 300])
def test_biomodels_run_as_published(shared, number):
    model = read_model(shared / f"data/sbml/biomodels/BIOMD{number:010}.xml")
    counts = simulate(model, 0.05, steps=1, seed=1, record=model.species).counts
    assert 0 <= counts.min() <= counts.max() < 1e7


def test_a_fixed_level_is_not_rounded(shared):
    model = read_model(shared / "data/sbml/biomodels/BIOMD0000000300.xml", scale=2)
    assert simulate(model, 1, seed=1)["species_8"][0, -1] == 0.4


def test_initial_assignments_follow_a_new_parameter(shared):
    model = read_model(shared / "cases/kinetics/initial-assignment/dose.xml")
    result = simulate(model, times=[0, 5], runs=500, seed=1, parameters={"dose": 1000, "half": 5})
    assert result["X"].mean(axis=0) == pytest.approx([1000, 500], abs=3)


def formula(text):
    return libsbml.parseL3Formula(text)


@pytest.fixture
def build(tmp_path):
    """A model of `A -> 0`, with 12 molecules in a volume of 4, after a change to it."""

    def read(law="k * A * cell", change=lambda model: None, level=(3, 2), edit=lambda text: text, **options):
        document = libsbml.SBMLDocument(*level)
        model = document.createModel()
        cell, species, k, reaction = (
            getattr(model, f"create{kind}")() for kind in ("Compartment", "Species", "Parameter", "Reaction")
        )
        for item, name in (cell, "cell"), (species, "A"), (k, "k"), (reaction, "decay"):
            item.initDefaults()
            item.setId(name)
        cell.setSize(4), k.setValue(0.5), k.setConstant(False), reaction.setReversible(False)
        species.setCompartment("cell"), species.setInitialConcentration(3), species.unsetSubstanceUnits()
        reaction.addReactant(species)
        reaction.createKineticLaw().setMath(formula(law))
        change(model)
        (path := tmp_path / "model.xml").write_text(edit(libsbml.writeSBMLToString(document)))
        return read_model(path, **options)

    return read


def add(kind, math, **settings):
    def change(model):
        item = getattr(model, f"create{kind}")()
        item.setMath(formula(math))
        for name, value in settings.items():
            getattr(item, f"set{name}")(value)

    return change


def event(extra=None):
    def change(model):
        item = model.createEvent()
        item.setId("dose"), item.setUseValuesFromTriggerTime(True)
        trigger, assignment = item.createTrigger(), item.createEventAssignment()
        (
            trigger.setMath(formula("time >= 1 && A >= 0")),
            trigger.setPersistent(True),
            trigger.setInitialValue(True),
        )
        assignment.setVariable("A"), assignment.setMath(formula("A + 10"))
        if extra:
            getattr(item, f"create{extra}")().setMath(formula("1"))

    return change


def total_rate(model):
    return -Trajectory.from_events(model, [], [], 1).log_probability()


@pytest.mark.parametrize("level", [(2, 4), (3, 1), (3, 2)])
def test_concentrations_become_counts(build, level):
    assert total_rate(build(level=level)) == pytest.approx(6)
    scaled = build("k * A^2 * cell", level=level, scale=100)
    assert (simulate(scaled, times=[0])["A"].item(), total_rate(scaled)) == pytest.approx((1200, 1800))
    assert simulate(build("0", event(), level), times=[0.5, 1])["A"].tolist() == [[12, 52]]


def test_functions_rules_and_initial_assignments(build):
    hill = add("FunctionDefinition", "lambda(k, A, k^2 / (A + k^2))", Id="hill")
    assert total_rate(build("hill(A, k)", hill)) == pytest.approx(9 / 9.5)
    assert total_rate(build(change=add("AssignmentRule", "A + 1", Variable="k"))) == pytest.approx(48)
    assert total_rate(build(change=add("InitialAssignment", "k * 10", Symbol="A"))) == pytest.approx(10)
    law = "piecewise(1, A > 5, root(3, 9 * A) + log(2, A + 5), xor(A > 1, k > 1), 100)"
    assert total_rate(build(law)) == pytest.approx(6)
    assert total_rate(build("+".join(["A"] * 150))) == pytest.approx(450)
    decayed = simulate(build(), times=[2], runs=4000, seed=1)["A"]
    assert decayed.mean() == pytest.approx(12 / np.e, abs=4 * stats.sem(decayed).item())


def in_units(power, volume, kind=libsbml.UNIT_KIND_MOLE, concentration=3):
    def change(model):
        definition = model.createUnitDefinition()
        definition.setId("amount"), model.setSubstanceUnits("amount"), model.getCompartment(0).setSize(volume)
        unit = definition.createUnit()
        unit.initDefaults(), unit.setKind(kind), unit.setScale(power)
        model.getSpecies(0).setInitialConcentration(concentration)

    return change


@pytest.mark.parametrize(
    ("change", "count", "notice"),
    [
        (in_units(-6, 1e-15), 1807, ""),  # 3 µM in a femtolitre.
        (in_units(3, 4, libsbml.UNIT_KIND_ITEM), 12_000, ""),
        (in_units(-9, 1), 300, "taken as 100 molecule"),
        (lambda m: m.getSpecies(0).setInitialConcentration(0.1), 400, "its amounts are not counts"),
        (in_units(0, 4, libsbml.UNIT_KIND_ITEM, 0.1), 0, "A from 0.4 to 0"),
    ],
)
def test_the_scale_follows_the_units_and_no_choice_is_silent(build, caplog, change, count, notice):
    model = build(change=change)
    assert simulate(model, times=[0])["A"].item() == count
    assert total_rate(model) == pytest.approx(count / 2)
    assert notice in caplog.text
    assert bool(notice) == bool(caplog.text)


def test_a_count_follows_its_volume(build):
    assert simulate(build(), times=[0], parameters={"cell": 8})["A"].item() == 24


@pytest.mark.parametrize(
    ("law", "reversible", "forward", "backward"),
    [
        ("cell * (k * A - 5 * B)", True, 6, 40),
        ("cell * (k * A - 5 * B)", False, 6, 40),
        ("k * A + -5 * B", True, 1.5, 10),
        ("-(5 * B - k * A) / (1 + A)", True, 1.5 / 4, 10 / 4),
        ("A * (1 - B / (A * k))", True, 3, 4),
        ("k * (10 - B) * A - B", True, 12, 2),
        ("k * (1 - B) * A - B", True, 0, 3.5),
        ("piecewise(A - B, A > 1, 7)", True, 3, 2),
        ("A * (1 - A / 10)", False, 2.1, 0),
        ("ln(B / A)", True, 0, np.log(1.5)),
        ("k * A * (A - 1)", True, 3, None),
        ("(1 - k) * A", True, 1.5, None),
    ],
)
def test_a_net_rate_is_split_into_its_directions(build, law, reversible, forward, backward):
    def change(model):
        product = model.createSpecies()
        product.initDefaults(), product.setId("B"), product.setCompartment("cell")
        product.setInitialConcentration(2), product.unsetSubstanceUnits()
        model.getReaction(0).addProduct(product), model.getReaction(0).setReversible(reversible)

    model = build(law, change)
    paths = (Trajectory.from_events(model, [0], [name], 1e-12) for name in model.reactions)
    rates = [np.exp(path.log_probability()) for path in paths]
    assert rates == pytest.approx([forward] if backward is None else [forward, backward])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"change": add("RateRule", "1", Variable="k")}, "the rate rule for k"),
        ({"change": add("AlgebraicRule", "k - 1")}, "an algebraic rule"),
        ({"change": event("Delay")}, "the delay of event dose"),
        ({"change": lambda m: m.getReaction(0).setFast(True), "level": (3, 1)}, "the fast reaction decay"),
        ({"change": lambda m: m.getReaction(0).getReactant(0).setStoichiometry(1.5)}, "stoichiometry of A"),
        ({"change": add("FunctionDefinition", "lambda(x, f(x))", Id="f"), "law": "f(A)"}, "calls itself"),
        ({"law": "delay(A, 1)"}, "the function delay"),
        ({"law": "factorial(A)"}, "the function factorial"),
        ({"edit": lambda text: text[:-200]}, "cut short"),
        ({"edit": lambda text: text.replace("<sbml", '<!DOCTYPE sbml [<!ENTITY a "b">]><sbml')}, "DOCTYPE"),
        ({"edit": lambda text: "<a>" * 5000 + "</a>" * 5000}, "nested too deep"),
        ({"edit": lambda text: "<network/>"}, "SBML"),
    ],
)
def test_refusals_name_the_construct(build, options, cause):
    with pytest.raises(InputError, match=f"model.xml: .*{cause}"):
        build(**options)
