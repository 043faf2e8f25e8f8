"""Code for processors that this one can't stand in for is at least compiled."""

import llvmlite.binding as llvm
import pytest
from llvmlite import ir

from fastoutlier._kernels import jit
from fastoutlier._kernels.search.byte_products import BY_FEATURE
from fastoutlier._kernels.search.tile import LANES

X86, ARM, APPLE = (
    "x86_64-unknown-linux-gnu",
    "aarch64-unknown-linux-gnu",
    "arm64-apple-darwin23.4.0",
)


def target(triple):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        return llvm.Target.from_triple(triple)
    except RuntimeError:
        pytest.skip(f"this build of LLVM lacks {triple}")


@pytest.mark.parametrize(
    ("feature", "triple", "cpu", "mnemonic"),
    [
        ("avx512vnni", X86, "cascadelake", "vpdpbusd"),
        ("avx512vl", X86, "skylake-avx512", "vpmaddubsw"),
        ("avxvnni", X86, "alderlake", "vpdpbusd"),
        ("avx2", X86, "haswell", "vpmaddubsw"),
        ("dotprod", ARM, "neoverse-n1", "sdot"),
    ],
)
def test_a_row_of_a_tile_takes_one_instruction_for_each_register(feature, triple, cpu, mnemonic):
    products, module = BY_FEATURE[feature], ir.Module()
    kind = ir.VectorType(ir.IntType(8 * products.group), LANES)
    function = ir.Function(module, ir.FunctionType(kind, [kind] * 3), "step")
    builder = ir.IRBuilder(function.append_basic_block())
    builder.ret(products.add(builder, *function.args))
    (parsed := llvm.parse_assembly(str(module))).verify()
    assembly = target(triple).create_target_machine(cpu).emit_assembly(parsed)
    assert assembly.count(mnemonic) == LANES * products.group // products.size


@pytest.mark.parametrize(
    ("triple", "cpu", "expected"),
    [
        (APPLE, "apple-m1", {"neon", "dotprod"}),
        (ARM, "neoverse-n1", {"neon", "dotprod"}),
        (ARM, "cortex-a72", {"neon"}),
        ("x86_64-apple-darwin", "generic", set()),
    ],
)
def test_arm_features_follow_the_name_where_none_are_listed(triple, cpu, expected, monkeypatch):
    target(triple)
    monkeypatch.setattr(jit, "_FEATURES", "")
    monkeypatch.setattr(jit, "get_process_triple", lambda: triple)
    monkeypatch.setattr(jit, "_NAME", cpu)
    assert set(filter(jit.target_has, ["neon", "dotprod", "avx2"])) == expected
