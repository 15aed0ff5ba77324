import json
import os
import re
import subprocess
from pathlib import Path

import pytest

import dfx
from rewrites import simplify_wrappers

CASES = Path(__file__).parents[2] / "cases" / "simplify-wrappers"
WRAPPER = "enzymexla.xla_wrapper"
CANONICALIZE = """import json, sys
from enzyme_ad.jax import enzyme_call
print(json.dumps([enzyme_call.run_pass_pipeline([], text, "canonicalize")[1] for text in json.load(sys.stdin)]))"""


@pytest.mark.parametrize(
    ("case", "words", "cause"),
    [
        ("also-called-directly", "has another use", "func.call"),
        ("unknown-symbol-uses", "may hide a use", "my.table"),
        ("handed-back-but-read", "also used", "stablehlo.add"),
        ("transposed-view", "the order of those", "memref.cast"),
        ("duplicates-with-different-results", "results differ", "func.return"),
        ("duplicates-with-different-attributes", "attributes differ", "func.func"),
        ("write-back-undoes-write", "may undo an earlier write", "func.return"),
        ("declaration", "has no body", "func.func"),
        ("overwritten-buffer", "keeps its inputs", "func.func"),
    ],
)
def test_a_remark_names_the_op_that_decided(case, words, cause):
    remark = simplify_wrappers(dfx.load(CASES / f"{case}.mlir", allow_unregistered=True))[-1]
    assert words in remark.message
    assert remark.cause.name == cause


def forwarding(name, callee):
    """A function that does nothing with its two scalars but pass them to a wrapper."""
    return f"""func.func private @{name}(%p: i32, %q: i32) {{
      {WRAPPER} @{callee} (%p, %q) <num_specialized = 2> : (i32, i32) -> ()
      return
    }}"""


def test_an_unused_input_leaves_a_long_chain_of_wrappers():
    last = "func.func private @f300(%p: i32, %q: i32) {\nfunc.call @use(%q) : (i32) -> ()\nreturn\n}"
    chain = [forwarding(f"f{number}", f"f{number + 1}") for number in range(300)]
    program = dfx.parse("\n".join([*chain, last, "func.func private @use(i32)"]))
    simplify_wrappers(program)
    assert [len(op.operands) for op in program.ops(WRAPPER)] == [1] * 300
    assert len(program.functions()) == 302


def test_a_function_that_wraps_itself_is_copied_once():
    host = forwarding("host", "f").replace("(%p, %q)", "(%p, %p)")
    program = dfx.parse(f"{forwarding('f', 'f')}\n{host}")
    simplify_wrappers(program)
    calls = [(op.function.symbol, str(op.attribute("fn")), len(op.operands)) for op in program.ops(WRAPPER)]
    assert calls == [("f", "@f", 2), ("f_reduced", "@f", 2), ("host", "@f_reduced", 1)]


def test_two_names_of_a_buffer_stay_apart_in_an_ad_region():
    buffer, tensor = "memref<4xf32>", "tensor<4xf32>"
    program = dfx.parse(f"""func.func private @k(%u: {tensor}, %w: {tensor}) -> ({tensor}, {tensor}) {{
      %s = stablehlo.add %u, %w : {tensor}
      return %s, %s : {tensor}, {tensor}
    }}
    func.func @host(%a: {buffer}, %shadow: {buffer}) {{
      enzyme.fwddiff_region(%a, %shadow) {{
      ^bb0(%active: {buffer}):
        {WRAPPER} @k (%active, %a) : ({buffer}, {buffer}) -> ()
        enzyme.yield
      }} <{{activity = [#enzyme.activity<enzyme_dup>], ret_activity = []}}> : ({buffer}, {buffer}) -> ()
      return
    }}""")
    assert not any(remark.applied for remark in simplify_wrappers(program))


@pytest.mark.peers
def test_enzyme_reads_the_output_and_finds_only_what_we_refuse():
    # The first has an op that Enzyme does not know, and the second a wrapper that does not fit its function.
    paths = [
        path for path in sorted(CASES.glob("*.mlir")) if path.stem not in ("unknown-symbol-uses", "mismatched-wrapper")
    ]
    programs = [dfx.load(path) for path in paths]
    for program in programs:
        simplify_wrappers(program)
    ours = [program.text() for program in programs]
    command = [os.environ["DFX_ENZYME_PYTHON"], "-c", CANONICALIZE]
    done = subprocess.run(command, input=json.dumps(ours), stdout=subprocess.PIPE, text=True, check=True)

    def inputs(text):
        return [listed.count("%") for listed in re.findall(r"xla_wrapper \S+ \((.*?)\)", text)]

    compared = zip(paths, ours, json.loads(done.stdout), strict=True)
    further = {path.stem for path, before, after in compared if inputs(before) != inputs(after)}
    assert further == {"transposed-view", "write-back-undoes-write"}
