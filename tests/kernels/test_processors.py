"""The kernels, compiled for other processors."""

import pytest

from fastoutlier._kernels.jit import target_has
from fastoutlier._kernels.search.byte_products import PRODUCTS
from tests.test_runtime import python

AWKWARD_INPUTS = """
from tests.awkward import check
for seed in range(60):
    check(seed, ["INFLO"])  # which takes both kinds of search
print("same")"""


@pytest.mark.parametrize(("cpu", "features"), [("generic", ""), ("haswell", "+avx2,+fma,+bmi2")])
def test_plainer_processors(cpu, features, tmp_path):
    if features and not target_has("avx512bw"):
        pytest.skip("this processor either is an AVX2 target already, or cannot run one")
    settings = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    assert python(AWKWARD_INPUTS, NUMBA_CACHE_DIR=str(tmp_path), **settings) == "same"


@pytest.mark.skipif(target_has("avx512bw"), reason="every other test runs these shapes")
def test_the_tile_shapes_of_avx_512(tmp_path):
    pretend = "from fastoutlier._kernels import jit; jit._FEATURES += ',+avx512bw'"
    assert python(pretend + AWKWARD_INPUTS, NUMBA_CACHE_DIR=str(tmp_path)) == "same"


@pytest.mark.skipif(PRODUCTS.group == 4, reason="every other test runs this layout")
def test_the_byte_layout_of_vnni_and_arm(tmp_path):
    code = """from fastoutlier._kernels.search import byte_products as way
way.PRODUCTS = way.ByteProducts(group=4, rows=8)
from tests.awkward import check
for seed in range(6, 140, 7):  # the wide inputs
    check(seed, ["KNN"])
print("same")"""
    assert python(code, NUMBA_CACHE_DIR=str(tmp_path)) == "same"
