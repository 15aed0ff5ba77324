import pytest

import dfx
from dfx.ir._bindings import ir, new_context
from tests.ir.document.samples import load, place_of, refusal, written

LAUNCH = """\
module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @kernel() kernel {
      gpu.return
    }
  }
  func.func private @g()
  func.func @f(%arg0: index) {
    "other.scope"(%arg0) <{kind = "shape.dfx.x"}> ({
      gpu.launch_func @kernels::@kernel blocks in (%arg0, %arg0, %arg0) threads in (%arg0, %arg0, %arg0)
      func.call @g() : () -> ()
      "other.scope"() : () -> ()
    }) {tag} : (index) -> ()
    return
  }
}
"""


def words(text):
    return text.split()


def test_launches_and_calls_resolve_inside_an_unregistered_op():
    program = dfx.parse(LAUNCH, "in.mlir", allow_unregistered=True)
    assert words(program.text()) == words(LAUNCH)
    outer, inner = program.ops("other.scope")
    assert (outer.attribute("kind"), len(outer.regions), inner.parent) == ("shape.dfx.x", 1, outer)
    assert str(program.ops("func.call")[0].location) == place_of(LAUNCH, "func.call")


def test_bytecode_has_the_real_names_and_reads_back():
    assert words(
        written(load(written(load(LAUNCH, allow_unregistered=True), bytecode=True), allow_unregistered=True)).decode()
    ) == words(LAUNCH)
    plain = 'module {\n  "a.b"() <{p = 1 : i64}> ({\n    "c.d"() : () -> ()\n  }) : () -> ()\n}\n'
    data = written(load(plain, allow_unregistered=True), bytecode=True)
    assert str(ir.Module.parse(data, new_context(allow_unregistered=True))) == plain


@pytest.mark.parametrize("version", range(7))
def test_every_version_of_bytecode(version, tmp_path):
    text = 'module {\n  "a.b"() ({\n    "c.d"() : () -> ()\n  }) : () -> ()\n}\n'
    with open(tmp_path / "in", "wb") as file:
        ir.Module.parse(text, new_context(allow_unregistered=True)).operation.write_bytecode(file, version)
    assert dfx.load(tmp_path / "in", allow_unregistered=True).text() == text + "\n"


def test_errors_have_the_users_names_and_columns():
    text = " ".join(LAUNCH.replace("call @g", "call @absent").split())
    assert refusal(text, allow_unregistered=True).startswith(f"{place_of(text, 'func.call')}: error: 'func.call' op")
    assert "'other.scope' is an unregistered op" in refusal(LAUNCH)
