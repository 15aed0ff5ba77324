"""Which position in an op's location is cited."""

import pytest

import dfx

JAX = '"/env/lib/python3.11/site-packages/jax/_src/lax/lax.py":90:1'
FLAX = '"/env/lib/python3.11/site-packages/flax/linen/linear.py":80:1'
MODEL = '"model.py":7:4 to :20'


@pytest.mark.parametrize("bytecode", [False, True])
@pytest.mark.parametrize(
    ("location", "cited"),
    [
        (f'"jit(f)/add"(callsite("layer"({MODEL}) at "main"("main.py":2:1)))', "model.py:7:4"),
        (f"callsite({JAX} at callsite({FLAX} at {MODEL}))", "model.py:7:4"),
        (f'fused["export.mlir":3:1, "-":4:1, {MODEL}]', "model.py:7:4"),
        (f'callsite("C:\\\\env\\\\site-packages\\\\jax\\\\core.py":1:1 at {MODEL})', "model.py:7:4"),
        (f'callsite("/usr/lib/python3.11/functools.py":1:1 at {MODEL})', "model.py:7:4"),
        (f'fused["export.mlir":3:1, callsite({JAX} at {FLAX})]', FLAX.replace('"', "")),
        (f'fused[{JAX}, "export.mlir":3:1]', "export.mlir:3:1"),
        ('"only a name"', "None"),
        ('"model.py":0:0', "None"),
    ],
)
def test_the_users_line_wins(location, cited, bytecode, tmp_path):
    program = dfx.parse(f"%0 = arith.constant 1 : i32 loc({location})")
    if bytecode:
        program.save(tmp_path / "program.mlirbc", bytecode=True)
        program = dfx.load(tmp_path / "program.mlirbc")
    assert str(program.ops("arith.constant")[0].source) == cited


def test_shared_parts_are_entered_once():
    aliases = [f"#l{depth + 1} = loc(callsite(#l{depth} at #l{depth}))" for depth in range(60)]
    text = "\n".join(['#l0 = loc("export.mlir":3:1)', *aliases, "%0 = arith.constant 1 : i32 loc(#l60)"])
    assert str(dfx.parse(text).ops("arith.constant")[0].source) == "export.mlir:3:1"


@pytest.mark.parametrize(
    ("location", "lines", "has_library", "name"),
    [
        (f'"jit(f)/add"(callsite({JAX} at callsite({FLAX} at {MODEL})))', [JAX, FLAX, MODEL], True, "jit(f)/add"),
        (f"callsite({FLAX} at callsite({MODEL} at {FLAX}))", [FLAX, MODEL, FLAX], True, None),
        (f"callsite({MODEL} at {FLAX})", [MODEL, FLAX], False, None),
        (f"fused[{FLAX}, {MODEL}]", [FLAX], False, None),
    ],
)
def test_the_provenance_has_every_frame_and_the_library_that_the_user_called(location, lines, has_library, name):
    found = dfx.parse(f"%0 = arith.constant 1 : i32 loc({location})").ops("arith.constant")[0].provenance
    assert list(map(str, found.frames)) == [each.replace('"', "").removesuffix(" to :20") for each in lines]
    assert (str(found.library), found.name) == (FLAX.replace('"', "") if has_library else "None", name)
