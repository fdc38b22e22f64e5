"""The decompositions take labelled input, and modes by name."""

import numpy as np
import pytest
from logs import create_data_array, create_flat_table, generate_faulty_readings
from numpy.testing import assert_array_equal

import tenslet

X = generate_faulty_readings()
FLAT_TABLE, DATA_ARRAY = create_flat_table(X), create_data_array(X)


def test_decompositions_take_mode_names():
    x = DATA_ARRAY.fillna(0)
    ranks = {"channel": 1, "time": 3, "node": 2}
    for method in tenslet.hosvd, tenslet.l1_hooi, tenslet.reweighted_l1_hooi, tenslet.robust_tucker:
        assert method(x, ranks).ranks == (3, 2, 1)
    fit = tenslet.robust_tucker(x, ranks)
    assert_array_equal(fit.clean(x, "time").scores, fit.clean(x, 0).scores)
    assert fit.project(x, "node").shape == (3, 3, 1)
    fixed = tenslet.hooi(x, ranks, init=fit, fixed_factors=["node"])
    assert_array_equal(fixed.factors[1], fit.factors[1])
    assert tenslet.mode_product(x, np.ones(3), "node").shape == (120, 2)
    assert tenslet.d_jirafe(x, np.eye(3), 1, "node").shape == x.shape
    with pytest.raises(ValueError, match=r"ranks: names \['time'\], but .*'channel'"):
        tenslet.hooi(x, {"time": 2})
    with pytest.raises(ValueError, match="mode: 'range' is not one of the modes"):
        tenslet.d_jirafe(x, np.eye(3), 1, "range")


def test_decompositions_take_nullable_columns():
    actual = tenslet.robust_tucker(FLAT_TABLE.astype({"e": "Float64"}), 2).repaired
    assert_array_equal(actual, tenslet.robust_tucker(X.reshape(-1, 6), 2).repaired)
    with pytest.raises(ValueError, match="a: column 'site' is not numeric"):
        tenslet.svd(FLAT_TABLE.assign(site="north"))
