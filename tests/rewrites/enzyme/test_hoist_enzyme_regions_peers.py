"""The real Enzyme reads what hoisting writes, and derives from it code that computes the same gradients."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

import dfx
from dfx.interpreter import run
from rewrites import hoist_enzyme_regions

pytestmark = pytest.mark.peers

CASES = sorted((Path(__file__).parents[2] / "cases" / "hoist-enzyme-regions").glob("*.mlir"))
DIFFERENTIATE = (
    "outline-enzyme-regions,enzyme,canonicalize,remove-unnecessary-enzyme-ops,flatten-enzyme-caches,"
    "enzyme-simplify-math,canonicalize,cse,symbol-dce"
)
DRIVER = """
import json, sys
from enzyme_ad.jax.enzyme_call import run_pass_pipeline
print(json.dumps([run_pass_pipeline([], text, sys.argv[1])[1] for text in json.load(sys.stdin)]))
"""

# Each body defines %r from the active %a, the duplicated buffer %m, the const %c, and the captures of PROGRAM.
BODIES = {
    "scalars": """
        %s = math.sin %c : f64
        %t = arith.mulf %s, %k : f64
        %e = math.exp %a : f64
        %r = arith.mulf %e, %t : f64""",
    # The table may be the shadow, so in reverse mode only its first load moves.
    "loads": """
        %v = memref.load %table[%c0] : T
        %u = memref.load %m[%c0] : T
        %w = memref.load %table[%c1] : T
        %p = arith.mulf %u, %w : f64
        %q = arith.mulf %p, %v : f64
        %r = arith.mulf %q, %a : f64""",
    "load that a later store overwrites": """
        %w = memref.load %table[%c1] : T
        %p = arith.mulf %a, %w : f64
        memref.store %k, %table[%c1] : T
        %z = memref.load %table[%c1] : T
        %q = arith.mulf %p, %z : f64
        %r = arith.mulf %q, %a : f64""",
    "store through the duplicated buffer": """
        %w = memref.load %table[%c1] : T
        %u = memref.load %m[%c0] : T
        %p = arith.mulf %a, %w : f64
        %q = arith.mulf %p, %u : f64
        memref.store %q, %m[%c1] : T
        %r = arith.mulf %q, %a : f64""",
    "active and inactive buffers": """
        %held = memref.alloc() : memref<f64>
        %constant = memref.alloc() : memref<f64>
        %s = math.cos %c : f64
        memref.store %s, %constant[] : memref<f64>
        %w = memref.load %constant[] : memref<f64>
        %p = arith.mulf %a, %w : f64
        memref.store %p, %held[] : memref<f64>
        %v = memref.load %held[] : memref<f64>
        %r = arith.mulf %v, %a : f64""",
    "freed buffer": """
        %constant = memref.alloc() : memref<f64>
        memref.store %c, %constant[] : memref<f64>
        %w = memref.load %constant[] : memref<f64>
        %r = arith.mulf %a, %w : f64
        memref.dealloc %constant : memref<f64>""",
    "table that an active loop reads": """
        %own = memref.alloc() : T
        memref.store %c, %own[%c0] : T
        memref.store %k, %own[%c1] : T
        %r = scf.for %i = %c0 to %c2 step %c1 iter_args(%p = %a) -> f64 {
          %w = memref.load %own[%i] : T
          %q = arith.mulf %p, %w : f64
          scf.yield %q : f64
        }
        memref.dealloc %own : T""",
    "inactive loop": """
        %w = scf.for %i = %c0 to %c2 step %c1 iter_args(%p = %k) -> f64 {
          %q = arith.mulf %p, %c : f64
          scf.yield %q : f64
        }
        %s = math.sin %a : f64
        %r = arith.mulf %s, %w : f64""",
    "call": """
        %w = func.call @square(%c) : (f64) -> f64
        %s = func.call @square(%a) : (f64) -> f64
        %r = arith.mulf %s, %w : f64""",
    "blocks out of order": """
        cf.br ^first
      ^second:
        %t = math.cos %w : f64
        %r = arith.mulf %s, %t : f64
        cf.br ^end
      ^first:
        %w = memref.load %table[%c0] : T
        %s = math.sin %a : f64
        cf.br ^second
      ^end:""",
    "second derivative": """
        %r = enzyme.fwddiff_region(%a, %k) {
        ^bb0(%b: f64):
          %w = math.cos %c : f64
          %u = memref.load %m[%c0] : T
          %s = math.sin %b : f64
          %p = arith.mulf %s, %w : f64
          %q = arith.mulf %p, %u : f64
          enzyme.yield %q : f64
        } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}>
          : (f64, f64) -> f64""",
}
FREEING = ("freed buffer", "table that an active loop reads")
PROGRAM = """
func.func private @square(%x: f64) -> f64 {{
  %y = arith.mulf %x, %x : f64
  return %y : f64
}}
func.func @main(%x: f64, %dx: f64, %y: f64, %k: f64, %buffer: T, %shadow: T, %table: T) -> f64 {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %gradient = enzyme.{op}({operands}) {{
  ^bb0(%a: f64, %m: T, %c: f64):
    {body}
    enzyme.yield %r : f64
  }} <{{activity = [#enzyme.activity<enzyme_{activity}>, #enzyme.activity<enzyme_dup>, #enzyme.activity<enzyme_const>],
       ret_activity = [#enzyme.activity<enzyme_{activity}noneed>]}}> : ({types}) -> f64
  return %gradient : f64
}}"""
MODES = {
    "forward": ("fwddiff_region", "dup", "%x, %dx, %buffer, %shadow, %y", "f64, f64, T, T, f64"),
    "reverse": ("autodiff_region", "active", "%x, %buffer, %shadow, %y, %dx", "f64, T, T, f64, f64"),
}
ARGUMENTS = [0.75, 1.5, -0.4, 2.25, [1.25, -2.0], [0.5, 0.25], [3.0, -1.75]]


def enzyme(passes, texts):
    command = [os.environ["DFX_ENZYME_PYTHON"], "-c", DRIVER, passes]
    done = subprocess.run(command, input=json.dumps(texts), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def source(body, mode):
    op, activity, operands, types = MODES[mode]
    text = PROGRAM.format(op=op, activity=activity, operands=operands, types=types, body=BODIES[body])
    return text.replace(" T", " memref<2xf64>").replace("(T", "(memref<2xf64>")


def hoisted(text):
    """In custom and in generic form."""
    program = dfx.parse(text)
    hoist_enzyme_regions(program)
    return [program.text(), program.text(generic=True)]


def numbers(text):
    """The gradient, and then all that the buffers hold."""
    fill = r"\1_zero = arith.constant 0.0 : f64\nlinalg.fill ins(\1_zero : f64) outs(\1 : \2)"
    text = re.sub(r"enzyme\.fill_zero (%\w+) : (\S+)", fill, text)
    outcome = run(dfx.parse(text), "@main", ARGUMENTS)
    assert outcome.trap is None
    return [*outcome.results, *(number for buffer in outcome.memory for number in buffer)]


def test_enzyme_reads_every_case_as_the_same_program_in_both_forms():
    """This release of Enzyme has no bufferization dialect."""
    texts = [text for path in CASES if "bufferization." not in (text := path.read_text())]
    read = enzyme("symbol-dce", [form for text in texts for form in hoisted(text)])
    assert all("_region(" in text for text in read)
    bare = [re.sub(r"(?m)^#loc.*\n| loc\(.*?\)", "", text) for text in read]
    assert bare[::2] == bare[1::2]


@pytest.mark.parametrize("mode", MODES)
def test_gradients_are_equal(mode):
    """This release of Enzyme crashes on reverse over forward, hoisted or not."""
    bodies = [body for body in BODIES if body not in FREEING and (body, mode) != ("second derivative", "reverse")]
    sources = [source(body, mode) for body in bodies]
    derived = iter(enzyme(DIFFERENTIATE, [form for text in sources for form in (text, *hoisted(text))]))
    for body, text in zip(bodies, sources, strict=True):
        assert hoisted(text)[0] != dfx.parse(text).text(), body
        before, custom, generic = (numbers(next(derived)) for _ in range(3))
        assert before[0] != 0, body
        assert custom == generic == pytest.approx(before, rel=1e-12), body
        if mode == "forward":  # this checks the interpreter, which judges the generated programs
            assert numbers(text) == pytest.approx(before, rel=1e-12), body


def test_the_reverse_sweep_does_not_need_a_freed_buffer():
    """Enzyme cannot differentiate these until their buffer is made outside, so the interpreter gives the answer."""
    jobs = [(body, form) for body in FREEING for mode in MODES for form in hoisted(source(body, mode))]
    for (body, _), derived in zip(jobs, enzyme(DIFFERENTIATE, [form for _, form in jobs]), strict=True):
        assert numbers(derived) == pytest.approx(numbers(source(body, "forward")), rel=1e-12), body
