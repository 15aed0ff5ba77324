"""Programs for the tests of `dfx report`, and a reader of its pages."""

import json
from html.parser import HTMLParser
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
            path = dfx.Chain([op.operands[0], " is made"], op.operands[0].home, dfx.Chain([{MARKUP!r}], op))
            yield dfx.Annotation(subject=op, title="Briefly", lines=[["short"]], choice=("Detail", "brief"))
            yield dfx.Annotation(subject=op, title="At length", chain=path, choice=("Detail", {MARKUP!r}))
            row = [dfx.Mark("F", "row current", ""), op, dfx.ByteSize(2_359_296), {MARKUP!r}]
            yield dfx.Annotation(title="Frees " + {MARKUP!r}, columns=["Mark", "Op", "Size", {MARKUP!r}], lines=[row])
"""


class Page(HTMLParser):
    """What a page holds. `contents` is one of its programs."""

    def __init__(self, path, program=0):
        super().__init__()
        self.elements = []
        self.feed(path.read_text(encoding="utf-8"))
        self.whole = json.loads(self.find("script", id="contents")["text"])
        self.contents = self.whole["programs"][program]
        self.values = {value["link"]: value for value in self.contents["values"]}

    def handle_starttag(self, tag, attributes):
        self.elements.append({"tag": tag, "text": "", **dict(attributes)})

    def handle_data(self, data):
        if self.elements and not self.elements[-1]["text"]:
            self.elements[-1]["text"] = data

    def find(self, tag, **attributes):
        [found] = [each for each in self.elements if each["tag"] == tag and attributes.items() <= each.items()]
        return found

    def lines(self):
        def text(piece):
            return piece if isinstance(piece, str) else "…" if piece[0] == "cut" else piece[1]

        return {line: "".join(map(text, pieces)) for line, *pieces in self.contents["rows"]}

    def mentions(self, role):
        """The line of each mention of a value, and the value that it stands for."""
        pieces = ((line, piece) for line, *pieces in self.contents["rows"] for piece in pieces)
        return [(line, self.contents["values"][p[2]]) for line, p in pieces if isinstance(p, list) and p[0] == role]

    def text(self, piece):
        """A string by its number, or a piece of an annotation."""
        if isinstance(piece, int):
            return self.contents["strings"][piece]
        kind, *rest = piece
        if kind == "value":
            return self.contents["values"][rest[0]]["name"]
        if kind == "op":
            op = self.contents["ops"][rest[0]]
            return op.get("global", f"line {op['line']}")
        if kind == "mark":
            return self.contents["marks"][rest[0]]["word"]
        if kind in ("group", "source"):
            return self.line(rest)
        return rest[0] if rest else "dynamic"

    def line(self, pieces):
        return "".join(map(self.text, pieces))

    def words(self, entry):
        return [self.contents["marks"][mark]["word"] for mark in entry.get("marks", ())]

    def op_on(self, line):
        return next(op for op in self.contents["ops"] if op["line"] == line)

    def sections(self, entry):
        bodies = self.contents["bodies"]
        return {self.text(title): list(map(self.line, bodies[body])) for title, body, *_ in entry["sections"]}

    def chain(self, entry, name):
        """The text and the op of each step, in the section with this title or label."""
        sections = (each for each in entry["sections"] if name in map(self.text, (each[0], *each[4:])))
        step = next(sections)[2]
        while step is not None:
            pieces, op, step = self.contents["steps"][step]
            yield self.line(pieces), op

    def tables(self):
        return {
            self.text(each["title"]): [list(map(self.text, row)) for row in each["rows"]]
            for each in self.contents["tables"]
        }

    def charts(self, plan="iree"):
        [found] = [each for each in self.whole["plans"] if each["name"] == plan]
        assert self.whole["programs"][found["program"]] is self.contents
        return {self.text(chart["name"]): chart for chart in found["charts"]}


def write_report(folder, text, name="input.mlir", flags=(), timeline=False):
    flags = flags if timeline else [*flags, "--no-timeline"]
    source, page = folder / name, folder / "report.html"
    source.write_bytes(text.encode(errors="surrogateescape"))
    assert main(["report", str(source), "-o", str(page), *flags]) == 0
    return page


FREES = Path(__file__).parents[1] / "cases" / "frees"
TWO_DYNAMIC_FUNCTIONS = "".join(
    f"""func.func @{name}(%x: tensor<?x{width}xf32>) -> tensor<?x{width}xf32> {{
      %y = arith.addf %x, %x : tensor<?x{width}xf32>
      return %y : tensor<?x{width}xf32>
    }}
    """
    for name, width in (("narrow", 4), ("wide", 8))
)


def sliced(rows):
    """A model that drops the first `rows` of its argument, so that a smaller argument gives a negative size."""
    return f"""func.func @f(%x: tensor<?x64xf32>) -> tensor<?x64xf32> {{
      %c0 = arith.constant 0 : index
      %dropped = arith.constant {rows} : index
      %all = tensor.dim %x, %c0 : tensor<?x64xf32>
      %rest = arith.subi %all, %dropped : index
      %part = tensor.extract_slice %x[{rows}, 0] [%rest, 64] [1, 1] : tensor<?x64xf32> to tensor<?x64xf32>
      %y = arith.mulf %part, %part : tensor<?x64xf32>
      return %y : tensor<?x64xf32>
    }}"""


def doubled(elements):
    """A model whose peak is one tensor of so many bytes."""
    tensor = f"tensor<{elements}xi8>"
    return f"func.func @f(%x: {tensor}) -> {tensor} {{ %y = arith.addi %x, %x : {tensor}  return %y : {tensor} }}"


def layered(count):
    """A model of `count` blocks with named parameters, each of which is transposed while the module loads."""
    parameters, body = [], []
    for block in range(count):
        for role, given, made, (rows, columns) in (
            ("up", f"%x{block}", f"%h{block}", (256, 64)),
            ("down", f"%h{block}", f"%x{block + 1}", (64, 256)),
        ):
            name, line = f"{role}{block}", 10 if role == "up" else 11
            stored, turned = f"tensor<{rows}x{columns}xf32>", f"tensor<{columns}x{rows}xf32>"
            result, key = f"tensor<16x{rows}xf32>", f"transformer.layers.{block}.feed_forward.{role}_projection.weight"
            parameters.append(f'util.global private @{name} = #flow.parameter.named<"model"::"{key}"> : {stored}')
            body.append(f"""
              %w_{name} = util.global.load immutable @{name} : {stored}
              %e_{name} = tensor.empty() : {turned}
              %t_{name} = linalg.transpose ins(%w_{name} : {stored}) outs(%e_{name} : {turned}) permutation = [1, 0]
              %s_{name} = math.tanh %t_{name} : {turned}
              %z_{name} = arith.constant dense<0.0> : {result}
              {made} = linalg.matmul ins({given}, %s_{name} : tensor<16x{columns}xf32>, {turned})
                outs(%z_{name} : {result}) -> {result} loc("a_model_with_a_rather_long_file_name.py":{line}:1)""")
    signature = "util.func public @main(%x0: tensor<16x64xf32>) -> tensor<16x64xf32>"
    return "\n".join([*parameters, f"{signature} {{", *body, f"util.return %x{count} : tensor<16x64xf32>", "}"])


def lowered(folder, model):
    path = folder / "lowered.mlir"
    assert main(["lower", str(model), "-o", str(path)]) == 0
    return path.read_text()
