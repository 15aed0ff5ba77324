"""Dominance against its definition: remove one node, and see whether a path remains."""

import itertools
import random

import pytest

import dfx
from dfx.explorer import Explorer
from dfx.ir import StaleError


def random_region(rng, names, depth, end, count):
    labels = [f"^b{next(names)}" for _ in range(count)]
    lines = []
    for number, label in enumerate(labels):
        lines += [f"{label}:"] if number else []
        for _ in range(rng.randrange(3)):
            kind = rng.choice(["op", "once", "if", "for"]) if depth else "op"
            inner = [random_region(rng, names, depth - 1, "scf.yield", 1) for _ in range(2 * (kind in ("if", "for")))]
            if kind == "once":
                body = random_region(rng, names, depth - 1, "scf.yield", rng.randint(1, 4))
                lines.append(f"scf.execute_region {{\n{body}\n}}")
            elif kind == "if":
                lines.append(f"scf.if %c {{\n{inner[0]}\n}} else {{\n{inner[1]}\n}}")
            elif kind == "for":
                lines.append(f"scf.for %i{next(names)} = %n to %n step %n {{\n{inner[0]}\n}}")
            else:
                lines.append(f"%v{next(names)} = arith.constant 0 : i8")
        a, b = rng.choices(labels[1:] or [""], k=2)
        lines.append(rng.choice([end, f"cf.br {a}", *[f"cf.cond_br %c, {a}, {b}"] * 3]) if a else end)
    return "\n".join(lines)


def reach(edges, start, without=None):
    seen, stack = set(), [start]
    while stack:
        if (node := stack.pop()) not in seen and node is not without:
            seen.add(node)
            stack += edges(node)
    return seen


def branches(block):
    return block.successors


def is_cyclic(block):
    return any(block in reach(branches, successor) for successor in block.successors)


def steps(function):
    """Every step that a run can take, between blocks, ops and "end"."""

    def after(op):
        return op.block.ops[op.block.ops.index(op) + 1]

    edges = {"end": []}
    for op in function.walk():
        entries = [region[0] for region in op.regions if region]
        edges |= {block: [block.ops[0]] for region in op.regions for block in region}
        if op is function:
            continue
        if op.name == "func.return":
            edges[op] = ["end"]
        elif op.name == "scf.yield":
            edges[op] = [after(op.parent), *([op.block] if op.parent.name == "scf.for" else [])]
        elif op.successors:
            endless = is_cyclic(op.block) and all(block.successors for block in reach(branches, op.block))
            edges[op] = [*op.successors, *(["end"] if endless else [])]
        else:
            edges[op] = entries if op.name in ("scf.execute_region", "scf.if") else [*entries, after(op)]
    return edges


@pytest.mark.parametrize("seed", range(150))
def test_agrees_with_paths(seed):
    rng = random.Random(seed)
    body = random_region(rng, itertools.count(), seed % 3, "return", rng.randint(1, 12 if seed % 3 == 0 else 4))
    program = dfx.parse(f"func.func @f(%c: i1, %n: index) {{\n{body}\n}}")
    function, dominance = program.function("@f"), Explorer(program).dominance
    edges, entry = steps(function), function.regions[0][0]
    live, nodes = reach(edges.get, entry), [node for node in edges if node != "end"]
    sources = {node: [] for node in edges}
    for node, targets in edges.items():
        for target in targets:
            sources[target].append(node)
    # Code after a region that never ends is taken to run, which can only lose dominators.
    stuck = any(op.name == "scf.execute_region" and _never_ends(op) for op in function.walk())
    for a in nodes:
        avoiding = reach(edges.get, entry, without=a)
        ending = reach(sources.get, "end", without=a)
        for b in nodes:
            if b in live and (not stuck or dominance.dominates(a, b)):
                assert dominance.dominates(a, b) == (b not in avoiding), (a, b)
            assert dominance.post_dominates(a, b) == (b not in ending), (a, b)
    for block in program.blocks()[1:]:
        around = [block, *(op.block for op in block.ops[0].ancestors if function.contains(op))]
        assert dominance.on_cycle(block) == is_cyclic(block)
        assert dominance.is_reachable(block) == all(b in reach(branches, b.parent.regions[b.region][0]) for b in around)


def _never_ends(op):
    return all(block.successors for block in reach(branches, op.regions[0][0]))


SCOPES = """
func.func @f(%c: i1) {
  %a = arith.constant 0 : i8
  %once = scf.execute_region -> i8 {
    %inner = arith.constant 1 : i8
    scf.yield %inner : i8
  }
  "my.later"() ({
    %kept = arith.constant 1 : i8
    "my.end"() : () -> ()
  }) : () -> ()
  %after = arith.constant 2 : i8
  return
^dead:
  %first = arith.constant 3 : i8
  %second = arith.constant 4 : i8
  return
}
func.func @g(%again: i1) {
  %other = arith.constant 0 : i8
  scf.while (%carried = %other) : (i8) -> () {
    %tested = arith.constant 1 : i8
    scf.condition(%again)
  } do {
    %next = arith.constant 2 : i8
    scf.yield %next : i8
  }
  return
}
"""


@pytest.mark.parametrize(
    ("value", "at", "available"),
    [
        ("c", "inner", True),
        ("a", "inner", True),
        ("a", "a", False),
        ("once", "inner", False),
        ("once", "after", True),
        ("inner", "after", False),
        ("after", "a", False),
        ("first", "second", True),
        ("second", "first", False),
        ("a", "other", False),
        ("carried", "tested", True),
        ("other", "next", True),
        ("carried", "next", False),
        ("tested", "next", False),
    ],
)
def test_availability(value, at, available):
    program = dfx.parse(SCOPES, allow_unregistered=True)
    values = {value.name[1:]: value for value in program.values()}
    assert Explorer(program).dominance.is_available(values[value], values[at].defining_op) is available


def test_an_unknown_op_may_run_its_region_last():
    program = dfx.parse(SCOPES, allow_unregistered=True)
    a, kept, after = (program.value("@f", name).defining_op for name in ("a", "kept", "after"))
    dominance = Explorer(program).dominance
    assert dominance.dominates(a, kept)
    assert not dominance.dominates(kept, after)
    assert not dominance.post_dominates(after, kept)
    assert dominance.post_dominates(after, a)


def test_an_edit_makes_it_stale():
    program = dfx.parse(SCOPES, allow_unregistered=True)
    dominance, op = Explorer(program).dominance, program.value("@f", "%after").defining_op
    assert dominance.dominates(op, op)
    plan = dfx.Plan(program)
    plan.erase(op)
    program.apply(plan)
    with pytest.raises(StaleError):
        dominance.dominates(op, op)


def test_a_long_chain_with_a_common_exit():
    count = 30_000
    chain = "".join(f"^b{n}: cf.cond_br %c, ^b{n + 1}, ^b{count}\n" for n in range(count))
    program = dfx.parse(f"func.func @f(%c: i1) {{\ncf.br ^b0\n{chain}^b{count}: return\n}}")
    blocks, dominance = program.function("@f").regions[0], Explorer(program).dominance
    assert dominance.immediate_dominator(blocks[-1]) is blocks[1]
    assert all(dominance.dominates(block, blocks[-2]) for block in blocks[:-1])
    assert all(dominance.immediate_post_dominator(block) is blocks[-1] for block in blocks[1:-1])
