import numpy as np
import pytest
from reductions_robust_vi import RRVI, RVI, RobustVI

import reductions as rd
from reductions.testing import checks


@pytest.mark.parametrize("check", [c for kind in (RobustVI, RVI, RRVI) for c in checks(kind())], ids=str)
def test_conforms(check):
    check()


@pytest.mark.parametrize("oracle", [RobustVI(), RVI(sweeps=50), RRVI(sweeps=50)], ids=str)
def test_a_periodic_chain(oracle):
    model = rd.Tabular.from_arrays(np.array([[[0, 1], [1, 0]]]), np.array([[1], [0]]))
    solution = rd.solve(rd.Problem(model=model, criterion=rd.Average()), oracle)
    assert solution.status == "optimal" and solution.lower <= 0.5 <= solution.upper
    assert bool(solution.notes) == (oracle.name != "robust-vi")
