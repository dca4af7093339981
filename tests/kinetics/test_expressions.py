import math

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kineplan import InputError
from kineplan.kinetics import Model, simulate
from kineplan.kinetics.models.expressions import evaluate, parse
from kineplan.kinetics.simulation import simd

CASES = {
    "1 - 2 - 3 + 4": 0,
    "2^3^2 / 4 / 2": 64,
    "-2^2 + 2 ** -1": -3.5,
    "A * (B - 1) / 2 + 1e-1 + .5": 6.6,
    "min(A, B, 2) + max(A, B) + abs(A - B)": 9,
    "(A < B) + (A >= B) * 10 + (A == 3) * 100 + (A != 3) * 1000 + (B <= 5) * 10000": 10101,
    "if(A > 1 and not B > 9, 7, 8) + (A > 9 or B > 4)": 8,
    "floor(B / 2) * ceil(B / 2) + pow(A, 2) + B^A": 140,
    "exp(A) * ln(B) + log10(20 * B) + sqrt(A)": math.exp(3) * math.log(5) + 2 + math.sqrt(3),
    "sin(A) + cos(B) + tan(A) + tanh(A)": math.sin(3) + math.cos(5) + math.tan(3) + math.tanh(3),
    "2 × A − B": 1,
}


def test_arithmetic_in_numpy_and_in_the_kernels(kernel):
    assert [evaluate(parse(text), {"A": 3, "B": 5}) for text in CASES] == pytest.approx([*CASES.values()])
    lines = ["A + B -> 0 @ 0", *(f"at 1: y{i} = {text}" for i, text in enumerate(CASES))]
    model = Model(lines, {"A": 3, "B": 5}, {f"y{i}": 0 for i in range(len(CASES))})
    assert simulate(model, 1, steps=1).counts[0, -1, 2:] == pytest.approx([*CASES.values()])


sums = st.recursive(
    st.sampled_from(["a", "b", "2.5", "3.0"]),
    lambda x: (
        st.tuples(x, st.sampled_from("+-*"), x).map(" ".join) | x.map("({})".format) | x.map("-{}".format)
    ),
)


@given(sums)
def test_precedence_is_pythons(text):
    values = {"a": 1.25, "b": -7.0}
    assert evaluate(parse(text), values) == pytest.approx(eval(text, dict(values)))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("__import__('os')", "not one of the functions"),
        ("a.b", "out of place"),
        ("2 A", "out of place"),
        ("0,5", "out of place"),
        ("(a + b", "is missing"),
        ("a +", "ends too soon"),
        ("exp(a, b)", "takes 1"),
        ("1 < a < 2", "with 'and'"),
        ("(" * 500 + "a" + ")" * 500, "nested more than 100"),
        ("a" + " / a" * 500, "nested more than 100"),
        ("abs(" * 40 + "a" + ")" * 40, "100,000 terms"),
        ("a" + " + a" * 100_000, "100,000 terms"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_not_arithmetic_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        parse(text)


def test_a_long_sum_is_not_deep():
    assert evaluate(parse(" + ".join(["a"] * 5000)), {"a": 2}) == 10_000


def test_draws_are_numpys_sfc64_and_the_logarithm_is_accurate():
    @numba.njit
    def draw(state, twin, out):
        for i in range(0, len(out), 2):
            simd.store(out, i, simd.uniform(state))
            simd.store(out, i + 1, simd.exponential(twin))

    sources = [np.random.SFC64(seed) for seed in range(simd.WIDTH)]
    state, out = np.array([source.state["state"]["state"] for source in sources]).T.copy(), simd.rows(2000)
    draw(state, state.copy(), out)
    expected = np.transpose([np.random.Generator(source).random(1000) for source in sources])
    np.testing.assert_allclose(out[::2], expected, rtol=0, atol=2**-51)
    np.testing.assert_allclose(out[1::2], -np.log(out[::2]), rtol=1e-13)
