import gzip
import pickle

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import sparse

from kineplan import InputError
from kineplan.kinetics import Model, Schedule, Trajectory, read_model, simulate

TEXT = """format 1
# A comment.
species S = 99, I = 1
control species token = 2
parameter lambda = 0.01, gamma = 1, 3 from 2, 1 from 4 every 6
output total = S + I + R
infection: S + I -> 2 I @ lambda
I -> R @= gamma * I * token / (1 + token)
0 <-> token @ 1, 0.5
at 3: S = S + 10
"""


def total_rate(model):
    return -Trajectory.from_events(model, [], [], 1).log_probability()


def test_a_text_model():
    model = Model(TEXT)
    assert model.species == ("S", "I", "token", "R")
    assert model.reactions == ("infection", "I -> R", "0 -> token", "token -> 0")
    assert model.control_species == {"token"}
    assert model.stoichiometry.toarray().tolist() == [
        [-1, 1, 0, 0],
        [0, -1, 0, 1],
        [0, 0, 1, 0],
        [0, 0, -1, 0],
    ]
    assert model.parameters["gamma"]([0, 2, 3.9, 4, 8, 600]).tolist() == [1, 3, 3, 1, 3, 1]
    assert simulate(model, 4, steps=4, seed=1)["total"].tolist() == [[100, 100, 100, 110, 110]]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("\n", " \t\n\n").replace(" = ", "\u00a0=\t").encode(),
        lambda text: text.replace("species", "Species").replace("parameter", "PARAMETERS:").encode(),
        lambda text: text.replace("2 I", "2*I").replace("->", "→").replace("0 <", "∅ <").encode(),
        lambda text: gzip.compress(text.encode()),
    ],
)
def test_a_file_as_people_save_it(tmp_path, save):
    (path := tmp_path / "model").write_bytes(save(TEXT))
    expected = simulate(Model(TEXT), 5, seed=1).counts
    assert np.array_equal(simulate(read_model(path), 5, seed=1).counts, expected)


@pytest.mark.parametrize(
    ("line", "rate"),
    [
        ("0 -> A @ 2", 2),
        ("A + B -> 0 @ 2", 2 * 7 * 5),
        ("2 A -> B @ 2", 2 * 21),
        ("A + A -> B @ 2", 2 * 21),
        ("3 A + 2 B -> B @ 2", 2 * 35 * 10),
        ("8 A -> B @ 2", 0),
        ("A -> B @= 6 * A / (5 + A) / B", 0.7),
        ("2 A -> B @= A * (A - 1) / 2", 21),
        ("8 A -> B @= 3", 0),
        ("C -> B @= 3", 0),
        ("C -> B @= C / (C + D)", 0),
    ],
)
def test_rates_count_combinations_and_need_their_reactants(line, rate):
    assert total_rate(Model([line, "A + B + C + D -> 0 @ 0"], {"A": 7, "B": 5})) == pytest.approx(rate)


laws = st.recursive(
    st.sampled_from(["A", "B", "(A - 1)", "k", "varying", "2.5", "1"]),
    lambda x: st.tuples(x, st.sampled_from("+**//"), x).map(" ".join) | x.map("({})".format),
)


@settings(max_examples=200)
@given(laws, st.sampled_from(["0 -> A", "A -> 0", "2 A + B -> B"]))
@example("A / B / (A - 1) / varying", "0 -> A")
def test_any_law_keeps_its_value_when_it_is_factored_and_compiled(law, equation):
    lines = [f"{equation} @= {law}", "A + B -> 0 @ 0", "at 9: varying = 0"]
    model = Model(lines, {"A": 7, "B": 5}, {"k": 0.3, "varying": 1.7})
    assert total_rate(model) == pytest.approx(eval(law, {"A": 7, "B": 5, "k": 0.3, "varying": 1.7}))


def test_arrays_give_the_same_model_as_text():
    reactants = [[0, 0], [1, 1], [2, 0], [3, 2], [0, 1]]
    products = sparse.coo_array(np.array([[1, 0], [0, 2], [0, 1], [0, 1], [0, 0]]))
    model = Model.from_arrays(reactants, products, [9, 0.1, 0.2, 0.01, 1], [7, 5], species=["A", "B"])
    lines = ["0 -> A @ 9", "A + B -> 2 B @ 0.1", "2 A -> B @ 0.2", "3 A + 2 B -> B @ 0.01", "B -> 0 @ 1"]
    assert total_rate(model) == pytest.approx(9 + 3.5 + 4.2 + 3.5 + 5)
    twins = pickle.loads(pickle.dumps(model)), Model(lines, {"A": 7, "B": 5})
    assert np.array_equal(*(simulate(twin, 5, runs=40, seed=1).counts for twin in twins))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("A -> B", "Line 1: The reaction has no rate"),
        ("\nA -> B @ k", "Line 2: 'k' is not a species, a parameter"),
        ("A -> B @ 2 * A", "after '@='"),
        ("1.5 A -> B @ 1", "optional whole number"),
        ("A <-> B @ 1", "two rates"),
        ("My model\nA -> B @ 1", "Line 1: 'My model' is no statement"),
        ("parameter k = 0,5\nA -> B @ k", "decimal point"),
        ("species A = 1,000\nA -> B @ 1", "no comma between thousands"),
        ("species A = 1.5\nA -> B @ 1", "A is 1.5, not a whole number"),
        ("species a = 1\nA -> B @ 1", "never uses the species 'a'"),
        ("parameter A = 1\nA -> B @ 1", "both a species and a parameter"),
        ("parameter k = 1, k = 2\nA -> B @ k", "defined twice"),
        ("parameter k = -1\nA -> B @ k", "'A -> B' is -1"),
        ("parameter k = 1, 2 from 5, 3 from 4\nA -> B @ k", "must increase"),
        ("A -> B @ 1\nwhen time > A: B = 0", "Line 2: A condition cannot compare a function of time"),
        ("output a = b, b = a\nA -> B @ 1", "in a circle"),
        ("A -> B @ 1\nat 1: C = 2", "Line 2: 'C' is not a species"),
        ("format 2\nA -> B @ 1", "reads format 1"),
        ("# Nothing.", "no reaction"),
        (
            "A -> B @= y40\noutput y0 = A" + "".join(f", y{i + 1} = y{i} * y{i}" for i in range(40)),
            "100,000 terms",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_mistakes_are_named(text, cause):
    with pytest.raises(InputError, match=cause):
        Model(text)


def test_replace_shares_the_tables_and_leaves_the_original():
    model = Model(TEXT)
    other = model.replace(initial={"S": 5}, parameters={"lambda": Schedule([0, 1], [0, 2])})
    assert other.network is model.network
    assert (total_rate(model), total_rate(other)) == pytest.approx((0.99 + 2 / 3 + 2, 2 / 3 + 2))
    with pytest.raises(InputError, match="Did you mean 'gamma'"):
        model.replace(parameters={"Gama": 1})


def test_bad_arrays_are_refused():
    for arguments, cause in [
        (([[1, 0]], [[0]], 1, [1, 1]), "shape"),
        (([[-1]], [[0]], 1, [1]), "whole numbers"),
        (([[1]], [[0]], [1, 2], [1]), "rates must be an array of shape"),
        (([[1]], [[0]], np.nan, [1]), "finite"),
    ]:
        with pytest.raises(InputError, match=cause):
            Model.from_arrays(*arguments)


def test_initial_assignments_follow_what_they_read():
    lines = ["species S = N * eta - I, I = poisson(seeds)", "parameter N = 1000, eta = 0.5, seeds = 4"]
    model = Model([*lines, "parameter k = log(2) / half, half = 10", "S + I -> I @ k"])
    start = simulate(model, times=[0], runs=500, seed=1, parameters={"eta": 0.2, "seeds": 9})
    assert (start["S"] + start["I"] == 200).all()
    assert start["I"].var() == pytest.approx(9, rel=0.2)
    assert model.replace(parameters={"half": 1}).parameters["k"] == np.log(2)
    assert model.replace(parameters={"k": 3}).replace(parameters={"half": 1}).parameters["k"] == 3
    assert simulate(model, times=[0], initial={"S": 7}, parameters={"N": 5})["S"].item() == 7
    with pytest.raises(InputError, match="cannot follow the schedule of half"):
        model.replace(parameters={"half": Schedule([0, 1], [1, 2])})
