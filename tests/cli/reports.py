"""Programs for the tests of `dfx report`."""

from pathlib import Path

from dfx.cli import main

KV_DECODE = Path(__file__).parents[2] / "examples" / "kv_decode.mlir"
DECODER = KV_DECODE.with_name("decoder.mlir")

LOOPS = """\
memref.global "private" @table : memref<8xf32>
func.func @f(%n: index, %out: memref<8xf32>, %flag: i1) -> memref<8xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %table = memref.get_global @table : memref<8xf32>
  %either = arith.select %flag, %out, %table : memref<8xf32>
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%previous = %out) -> memref<8xf32> {
    %scratch = memref.alloc() : memref<8xf32>
    memref.copy %previous, %scratch : memref<8xf32> to memref<8xf32>
    %kept = memref.alloc() : memref<8xf32> loc("model.py":7:3)
    memref.copy %scratch, %kept : memref<8xf32> to memref<8xf32>
    memref.dealloc %scratch : memref<8xf32>
    scf.yield %kept : memref<8xf32>
  }
  return %last : memref<8xf32>
}
"""

MARKUP = "</script><!--<script>window.injected=1</script><img src=x onerror=window.injected=1>'&amp;${data}"
AWKWARD_NAME = "<b a='\"'>&amp;$data\u2028.mlir"
AWKWARD = (
    f'// {MARKUP} " \u2028 \u202e é \udcff %x }}\n'
    f'func.func @"{MARKUP}"() -> memref<f32> {{\n'
    f'  "memref.alloca_scope"() ({{ memref.alloca_scope.return }}) {{a = "\udcff\\"é %x {{"}} : () -> ()'
    f' %x = memref.alloc() : memref<f32> loc("{MARKUP}.py":1:2)\n'
    "  return %x : memref<f32>\n"
    "}\n"
)
PLUGIN = f"""import dfx
from dfx.solver import Boolean

class IsIndex(dfx.ValueElement):
    lattice = Boolean()

    def initialize(self):
        self.join(self.value.type.text == "index")

class Frees(dfx.OpElement):
    lattice = Boolean()

    @classmethod
    def annotations(cls, facts):
        for op in facts.program.ops("memref.dealloc"):
            lines = [["it frees ", op.operands[0], {MARKUP!r}]]
            yield dfx.Annotation(subject=op, title="Freeing", lines=lines, mark=("F", "row current", {MARKUP!r}))
"""


def write_report(folder, text, name="input.mlir", flags=(), timeline=False):
    flags = flags if timeline else [*flags, "--no-timeline"]
    source, page = folder / name, folder / "report.html"
    source.write_bytes(text.encode(errors="surrogateescape"))
    assert main(["report", str(source), "-o", str(page), *flags]) == 0
    return page
