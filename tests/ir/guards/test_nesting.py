import io
import subprocess
import sys

import pytest

from dfx.ir._bindings import ir, new_context
from dfx.ir._guards import nesting
from dfx.ir._guards.nesting import MAX_DEPTH, check_nesting
from dfx.ir._guards.threads import with_deep_stack
from tests.ir.document.samples import PLAIN, load, nested_regions, refusal, written

ON_A_SMALL_STACK = """
import io, sys, threading
from dfx._startup import lean
lean(keep_numpy=False)
from dfx.ir._document import read
from dfx.ir._guards.threads import with_deep_stack

def work(data):
    for bytecode in (True, False):
        document = read(data, "in.mlir")
        document.verify()
        document.source_map()
        with_deep_stack(lambda: document.module.operation.clone(ip=False).erase())
        file = io.BytesIO()
        document.write(file, bytecode=bytecode)
        data = file.getvalue()
        del document
    print(data.count(b"scf.if"))

threading.stack_size(128 << 10)
threading.Thread(target=work, args=[sys.stdin.buffer.read()]).start()
"""


def with_attribute(attribute):
    return f"module attributes {{a.b = {attribute}}} {{}}"


def test_deep_regions_work_even_on_a_small_stack():
    output = subprocess.check_output([sys.executable, "-c", ON_A_SMALL_STACK], input=nested_regions(1_000), text=True)
    assert output == "1000\n"


def test_the_limit_is_exact():
    assert written(load(with_attribute("[" * MAX_DEPTH + "]" * MAX_DEPTH))).count(b"[") == MAX_DEPTH
    assert refusal(nested_regions(MAX_DEPTH)).startswith(
        f"in.mlir:{MAX_DEPTH + 1}:11: error: '{{' is nested 2,501 deep"
    )


@pytest.mark.parametrize(
    "text",
    [
        nested_regions(50_000),
        with_attribute("[" * 200_000 + "]" * 200_000),
        with_attribute('["]", // ]\n' * 50_000),
        with_attribute("tuple<() -> " * 50_000),
        with_attribute("affine_map<(d0) -> (" + "(" * 50_000),
        with_attribute("affine_map<(d0) -> (" + "-" * 200_000 + "d0)>"),
        with_attribute("affine_map<(d0)[s0] -> (d0" + " mod s0" * 50_000 + ")>"),
        "#a0 = []\n" + "".join(f"#a{n + 1} = [#a{n}]\n" for n in range(30_000)) + with_attribute("#a30000"),
        "#a0 = [1]\n" + "".join(f"#a{n + 1} = [#a{n}, #a{n}]\n" for n in range(60)),
        "!a0 = i1\n" + "".join(f"  !a{n + 1} = tuple<!a{n},\n    !a{n}>\n" for n in range(60)),
    ],
    ids=[
        "regions",
        "arrays",
        "hidden closers",
        "types",
        "parentheses",
        "negations",
        "operators",
        "aliases",
        "twice",
        "pairs",
    ],
)
def test_past_a_limit(text):
    assert "limit" in refusal(text)


@pytest.mark.parametrize(
    "text",
    [
        with_attribute('"' + '{\\"' * 5_000 + '"'),
        "// " + "{" * 5_000,
        "// affine\n" + f"// {'-' * 80}\n" * 200,
        with_attribute("[" + "dense<-1> : tensor<i8>, " * 5_000 + "0]"),
        with_attribute("[" + "affine_set<(d0) : (d0 <= 1, d0 >= 0)>, " * 5_000 + "0]"),
        "".join(f"#a{n} = [[{n}]]\n" for n in range(21_000)),
    ],
    ids=["string", "comment", "rulers", "negative numbers", "comparisons", "flat aliases"],
)
def test_what_only_looks_deep(text):
    assert check_nesting(text.encode()) <= 1


@pytest.mark.parametrize("chunk", range(1, 8))
def test_chunks_do_not_cut_tokens(monkeypatch, chunk):
    monkeypatch.setattr(nesting, "_CHUNK", chunk)
    text = b'{ "\\\\" < "\\"{" -> // {\n a >= b <= c > }'
    assert nesting._skeleton(text, b"{}<>", True) == b"{<\n>}"


def test_deep_bytecode_is_refused():
    def deep_bytecode():
        module = ir.Module.parse("module {" * 3_000 + "}" * 3_000, new_context(allow_unregistered=False))
        file = io.BytesIO()
        module.operation.write_bytecode(file)
        return file.getvalue()

    assert (
        refusal(with_deep_stack(deep_bytecode)) == "in.mlir: error: regions are nested more than 2,500 deep, the limit"
    )


def test_truncated_bytecode():
    assert refusal(written(load(PLAIN), bytecode=True)[:-20]).startswith("in.mlir: error: cannot read the bytecode")
