import numpy as np
import pytest
from scipy import stats

from kineplan.kinetics.simulation import runner


@pytest.fixture(params=["lanes", "sumtree", "registers"])
def kernel(request, monkeypatch):
    """Each exact kernel in turn, for any number of runs. Where the registers do not fit, the sum tree."""

    def choose(model, runs, one_at_a_time):
        return one_at_a_time if request.param == "registers" else request.param

    monkeypatch.setattr(runner, "choose_kernel", choose)
    return request.param


@pytest.fixture
def follows():
    """Whether whole-numbered draws pass a chi-square test against probabilities of 0, 1, 2 and so on."""

    def test(draws, probabilities):
        expected = np.asarray(probabilities) * len(draws)
        seen = np.bincount(np.asarray(draws, int), minlength=len(expected))[: len(expected)]
        big = expected > 10
        seen, expected = (np.append(x[big], len(draws) - x[big].sum()) for x in (seen, expected))
        return stats.chi2.sf(((seen - expected) ** 2 / np.maximum(expected, 1)).sum(), big.sum()) > 1e-4

    return test
