"""Users' elements, rewrites, relations and tables, from --plugin and from entry points."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from dfx.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"
PROGRAM = """func.func @main(%x: i32) -> i32 {
  %one = arith.constant 1 : i32
  %sum = arith.addi %x, %one : i32
  %out = "my.pin"(%sum) : (i32) -> i32
  return %out : i32
}"""
IMPORTS = (
    "import enum; from dfx import *; from dfx.solver import *; from dfx.explorer import *; from dfx.query import *"
    "; from dfx.dialects import *\n"
)
LITERAL = """class Literal(ValueElement):
    '''Made by a constant op.'''
    lattice = Boolean()
    def initialize(self):
        self.join(bool(self.defining_op and self.defining_op.name == "arith.constant"), "is computed")
"""


@pytest.fixture
def run(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("in.mlir").write_text(PROGRAM)

    def run(plugin, *arguments):
        Path("plugin.py").write_text(IMPORTS + plugin)
        status = main([*arguments, "--plugin", "plugin.py", "--allow-unregistered-dialect"])
        output, errors = capfd.readouterr()
        return status, output, re.sub(r"dfx: warning: no row describes my\.pin;.*\n", "", errors, count=1)

    return run


def test_an_element_gets_analyze_why_and_a_relation(run):
    rows = json.loads(run(LITERAL, "analyze", "literal", "in.mlir", "--json")[1])
    assert {row["value"]: row["literal"] for row in rows} == {"%x": False, "%one": True, "%sum": False, "%out": False}
    assert "%sum is computed" in run(LITERAL, "why", "in.mlir", "@main %sum", "--analysis", "Literal")[1]
    assert run(LITERAL, "query", "in.mlir", "-e", "r(v) :- literal(v).") == (0, "@main %one\n", "")
    assert "literal(value: Value)\n    Made by a constant op." in run(LITERAL, "query", "--list")[1]


@pytest.mark.parametrize(
    ("base", "lattice", "value", "rows"),
    [
        ("FunctionElement", "Boolean(best=False)", "True", ["@main"]),
        ("FunctionElement", "BitInteger(enum.IntFlag('F', 'A B C'))", "5", ["@main\ta", "@main\tc"]),
        ("FunctionElement", "BitInteger(enum.IntFlag('F', 'A B C'), start_full=True)", "2", ["@main\tb"]),
        ("FunctionElement", "DecreasingInteger()", "7", ["@main\t7"]),
        ("FunctionElement", "DecreasingInteger()", "float('inf')", [f"@main\t{2**63 - 1}"]),
        ("FunctionElement", "PotentialValues()", "{3, self.op.walk()[1].result}", ["@main\t3", "@main\t@main %one"]),
        ("FunctionElement", "PotentialValues(1)", "{3, 4}", ["@main\tanything"]),
        ("BlockElement", "Boolean()", "self.block.function", ["@main ^0.0"]),
    ],
)
def test_the_relation_follows_the_lattice(run, base, lattice, value, rows):
    plugin = f"class Range({base}):\n lattice = {lattice}\n def initialize(self): self.join({value}, 'says so')"
    assert run(plugin, "query", "in.mlir", "-e", ".output range_")[1].splitlines() == rows
    fact = f"range_({', '.join('_' for _ in rows[0].split(chr(9)))})"
    assert "Range of" in run(plugin, "query", "in.mlir", "--explain", fact)[1]


def test_a_lost_bit_goes_by_its_own_name(run):
    plugin = """class Kept(FunctionElement):
        lattice = BitInteger(enum.IntFlag('F', 'A B C'), start_full=True)
        def initialize(self): self.join(3, "loses c")"""
    assert "@main loses c" in run(plugin, "why", "in.mlir", "@main", "--analysis", "kept", "--bit", "c")[1]


def test_a_plugins_name_does_not_change_our_rule_files(run):
    plugin = LITERAL.replace("Literal", "Effect")
    assert run(plugin, "query", "in.mlir", "-e", "r(v) :- effect(v).")[1] == "@main %one\n"
    assert run(plugin, "query", "in.mlir", "use-after-free") == (0, "", "")


def test_a_plugin_hides_a_built_in_of_the_same_name(run):
    rows = json.loads(run(LITERAL.replace("Literal", "Usage"), "analyze", "usage", "in.mlir", "--json")[1])
    assert [row["value"] for row in rows if row["usage"]] == ["%one"]
    plugin = "@rewrite\ndef refine_usage(facts): raise InputError('the plugin ran')"
    assert "the plugin ran" in run(plugin, "opt", "--refine-usage", "in.mlir")[2]


def test_validation_reports_on_standard_error_and_a_fault_leaves_no_table(run):
    status, output, errors = run(LITERAL, "analyze", "literal", "in.mlir", "--validate")
    assert (status, output) == run(LITERAL, "analyze", "literal", "in.mlir")[:2]
    assert errors.startswith("dfx: literal passed validation: 4 elements")
    wrong = f"{LITERAL}class Other(Literal):\n def initialize(self): self.inherit(Literal, self.value, lambda x: not x)"
    status, output, errors = run(wrong, "analyze", "other", "in.mlir", "--validate")
    assert (status, output) == (1, "")
    assert errors.startswith("in.mlir:1:17: error: in Other at %x: it is not monotone")


def test_a_table_and_a_relation(run):
    plugin = """MY = Dialect("my", {"my.pin": Row(flows=passes(FlowKind.CAST, 0))})
@relation(value="Value", bits="number")
def width(facts): return [(value, value.type.bit_width) for value in facts.program.values()]"""
    assert (
        run(plugin, "query", "in.mlir", "-e", 'r(v, n) :- flow(v, _, "cast", _), width(v, n).')[1] == "@main %sum\t32\n"
    )


ELEMENT = "class Bad(ValueElement):\n lattice = Boolean()\n "
COMMANDS = [
    ["analyze", "bad", "in.mlir"],
    ["why", "in.mlir", "@main %x", "--analysis", "bad"],
    ["query", "in.mlir", "-e", ".output bad"],
]
FLOWS = ["query", "in.mlir", "-e", ".output flow"]
AT_X = "in.mlir:1:17: error: in Bad at %x: "
RAISED = "ZeroDivisionError: division by zero (raised at plugin.py:"


@pytest.mark.parametrize(
    ("plugin", "arguments", "message"),
    [
        *((ELEMENT + "def initialize(self): 1 / 0", command, f"{AT_X}{RAISED}4)") for command in COMMANDS),
        (ELEMENT + "def update(self): 1 / 0", COMMANDS[0], f"{AT_X}{RAISED}4)"),
        (ELEMENT + "def update(self): self.inherit(Bad, self.value)", COMMANDS[0], "can `ask` (raised at plugin.py:4)"),
        (ELEMENT + "def update(self): self.ask(Bad, 3)", COMMANDS[0], "3 is not one (raised at plugin.py:4)"),
        (ELEMENT + "applies_to = classmethod(lambda *_: 1 / 0)", COMMANDS[2], f"{AT_X}{RAISED}4)"),
        (ELEMENT + "describe = classmethod(lambda *_: 1 / 0)", COMMANDS[0], f"{AT_X}{RAISED}4)"),
        (ELEMENT + "explain = classmethod(lambda *_: 1 / 0)", COMMANDS[1], f"{AT_X}{RAISED}4)"),
        *((ELEMENT + "def __init__(self, *_): 1 / 0", command, f"{RAISED}4)") for command in COMMANDS),
        (ELEMENT + "def update(self): import json; json.loads('')", COMMANDS[0], "(raised at plugin.py:4)"),
        (ELEMENT + "def update(self): self.update()", COMMANDS[0], f"{AT_X}RecursionError"),
        ("class Bad(ValueElement): pass", COMMANDS[0], "plugin.py: error: bad has no lattice"),
        ("class Bad(ValueElement): lattice = Boolean", COMMANDS[0], "plugin.py:2: error: "),
        (LITERAL + "class Other(Literal): name = 'literal'", COMMANDS[0], "already defines literal"),
        ("def f(:", COMMANDS[0], "plugin.py:2:7: error: "),
        ("\nimport no_such_module", COMMANDS[0], "plugin.py:3: error: ModuleNotFoundError"),
        ("raise SystemExit(0)", COMMANDS[0], "plugin.py:2: error: SystemExit"),
        ("@rewrite\ndef bad(facts): 1 / 0", ["opt", "--bad", "in.mlir"], f"in the rewrite bad: {RAISED}3)"),
        ("@rewrite()\ndef bad(facts): pass", ["opt", "--bad", "in.mlir"], "must return a Plan"),
        ("@relation(n='number')\ndef bad(facts): yield (1 / 0,)", COMMANDS[2], f"in the relation bad: {RAISED}3)"),
        ("@relation(n='number')\ndef bad(facts): yield 1", COMMANDS[2], "a row must be a tuple of 1"),
        ("@relation(n='Val')\ndef bad(facts): yield 1", COMMANDS[2], "did you mean Value"),
        (
            'T = Dialect("my", {"my.pin": Row(flows=lambda op: 1 / 0)})',
            FLOWS,
            f"in.mlir:4:10: error: in the table of my, for my.pin: {RAISED}2)",
        ),
        ('T = Dialect("my", {"my.pin": Row(flows=passes(FlowKind.CAST, 5))})', FLOWS, "for my.pin: IndexError"),
        ('T = Dialect("my", {"my.pin": Row(flows=lambda op: [(1, 2)])})', FLOWS, "expected Flow("),
        ('T = Dialect("my", {"my.pin": passes(FlowKind.CAST, 0)})', FLOWS, "plugin.py: error: in the table of my"),
        ('T = Dialect("my", {"pin": Row()})', FLOWS, "such as my.pin"),
    ],
)
def test_faults_are_reported_with_their_place(run, plugin, arguments, message):
    status, output, errors = run(plugin, *arguments)
    assert (status, output, errors.count("\n")) == (1, "", 1)
    assert message in errors


def test_a_plugin_may_import_another_that_is_also_named(run):
    Path("first_plugin.py").write_text(IMPORTS + LITERAL)
    status, output, _ = run(
        "from first_plugin import Literal", "analyze", "literal", "in.mlir", "--plugin=first_plugin.py"
    )
    del sys.modules["first_plugin"]
    assert status == 0
    assert "%one" in output


HEAVY = f"""from __future__ import annotations
import dataclasses, logging, numpy
{IMPORTS}
@dataclasses.dataclass(frozen=True)
class Pair:
    low: int
    high: int
class Spread(FunctionElement):
    lattice = DecreasingInteger()
    def update(self):
        logging.getLogger("spread").info("updating")
        return numpy.ptp(dataclasses.astuple(Pair(2, 9)))
"""


@pytest.mark.parametrize("installed", [False, True])
def test_in_a_process_of_its_own_with_numpy_and_dataclasses(tmp_path, installed):
    (tmp_path / "heavy.py").write_text(HEAVY)
    if installed:
        (info := tmp_path / "heavy-1.0.dist-info").mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: heavy\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text("[dfx.plugins]\nheavy = heavy\n")
    command = [sys.executable, "-m", "dfx", "query", EXAMPLES / "layer_skip.mlir", "-e", ".output spread"]
    command += [] if installed else ["--plugin", tmp_path / "heavy.py"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)} if installed else None
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "@main\t7\n", "")
    if installed:
        (tmp_path / "heavy.py").write_text("\n1 / 0")
        errors = subprocess.run(command, env=environment, capture_output=True, text=True).stderr
        assert errors.startswith("dfx: error: the plugin heavy cannot be loaded: ZeroDivisionError")
        assert errors.endswith("heavy.py:2)\n")


def test_the_example_of_stack_use(run):
    plugin, program = (EXAMPLES / "stack_use.py").read_text(), str(EXAMPLES / "stack_use.mlir")
    rows = json.loads(run(plugin, "analyze", "stack_use", program, "--json")[1])
    expected = {"@leaf": 256, "@middle": 272, "@main": 276, "@recursive": "inf", "@dynamic": "inf"}
    assert {row["function"]: row["stack_use"] for row in rows} == expected
    chain = run(plugin, "why", program, "@main", "--analysis", "stack_use")[1].splitlines()
    assert [line.partition(":")[0].strip() for line in chain] == [
        "StackUse of @main is 276",
        "@main calls @middle",
        "@middle calls @leaf",
        "@leaf has a frame of 256 bytes",
    ]
    assert "@recursive kept changing" in run(plugin, "why", program, "@recursive", "--analysis", "stack_use")[1]


@pytest.mark.parametrize("name", ["analyses", "rewrites"])
def test_a_users_module_with_the_name_of_our_package(name, tmp_path):
    """The command survives it. Within the user's own process, the clash is named."""
    (tmp_path / f"{name}.py").write_text("MINE = True")
    (tmp_path / "f.mlir").write_text("func.func @f() { return }")
    arguments = ["opt", "--hoist-loop-allocations", "f.mlir"]

    def python(*words):
        return subprocess.run([sys.executable, *words], cwd=tmp_path, capture_output=True, text=True, timeout=120)

    assert python("-m", "dfx", *arguments).returncode == 0
    done = python("-c", f"import dfx.cli; dfx.cli.main({arguments})")
    assert done.stderr.endswith(f"{name}.py: error: this module hides dfx's package `{name}`; give it another name\n")
    assert python("-c", "import dfx.device").stderr.endswith("give it another name\n")
