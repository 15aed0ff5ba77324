"""Guards that keep IREE's passes from miscompiling globals and calls.

iree-compile cannot be told to leave out a pass, so the program is put in a form that the faulty ones do not match:

- `iree-util-simplify-global-accesses` moves and merges loads and stores without looking into regions. It stops at
  calls, so if a region has an access, a function that does nothing is called before each load and after each store.
- The canonicalizer erases a store of what was loaded from the same global, even with another store between.
  `iree-util-fold-globals` makes one of two globals if the first only ever gets the second's value, and takes a constant
  for the initial value if nothing else is stored. `iree-util-fuse-globals` overlooks stores in regions. All four go by
  the stored value, so that passes through a barrier.
- `iree-util-ipo` merges two parameters if the last calls that it sees pass one value for both, whatever the earlier
  ones pass, and does the same with results and returns. It also leaves broken IR when it drops some results. So what
  goes into and out of a function that is not inlined passes through barriers, each value through its own. The
  static sizes that the stream phase adds must stay in sight, so that phase goes without the pass until `guard_calls`.

A barrier costs nothing at run time, but hides from dfx's steps what they need to see. So `guard_model` serves IREE's
front end, `remove_guards` undoes it, and `guard_stores` and `guard_calls` put back what the later passes need.
"""

from __future__ import annotations

import mmap
import os
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import count

from dfx.dialects import FlowKind, Node, Role
from dfx.explorer import Explorer
from dfx.graphs import reachable
from dfx.ir import Attribute, Op, Plan, Program, Value
from dfx.ir._document.blobs import Constants
from dfx.ir._document.bytecode_format import MAGIC

_BARRIER, _FENCE = "util.optimization_barrier", "dfx.fence"
_MARK = int.from_bytes(b"dfx!", "big")
"""A second operand that tells our barriers from the model's, as IREE's lowering drops attributes."""
_LOADS = ("util.global.load", "util.global.load.indirect", "ml_program.global_load", "tosa.variable_read")
_STORES = ("util.global.store", "util.global.store.indirect", "ml_program.global_store", "tosa.variable_write")
_FUNCTIONS = ("util.func", "func.func")
_AGAINST_INLINING = ("noinline", "no_inline", "stream.affinity")
_WORDS = ("global.store", "global_store", "variable_write", "cond_br", "switch", "inline.never", *_AGAINST_INLINING)
_SIGNS = tuple(map(str.encode, _WORDS))
"""Text and bytecode both spell these out."""
_CHUNK = 1 << 16
_SIGNED = re.compile(r"(?<=[x<])[su]i(?=\d+>$)")


def may_need_guards(path: str) -> bool:
    """Most models do not, and are not worth reading, as their weights are large."""
    if not os.path.getsize(path):
        return False
    with open(path, "rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if data[: len(MAGIC)] == MAGIC:
        try:
            return _has_sign(Constants(memoryview(data)).words())
        except (ValueError, LookupError):
            return True  # reading it will say what is wrong
    # Each sign has one of three letters that hexadecimal weights lack, and a search for one letter is far quicker.
    spans = ((start, start + _CHUNK + max(map(len, _SIGNS))) for start in range(0, len(data), _CHUNK))
    return any(_has_sign(data[a:z]) for a, z in spans if any(data.find(each, a, z) >= 0 for each in (b"n", b"o", b"w")))


def _has_sign(text: bytes) -> bool:
    return any(sign in text for sign in _SIGNS)


def guard_model(program: Program) -> bool:
    """Guard a model that IREE has not yet seen. Says whether it needed that."""
    explorer, plan = Explorer(program), Plan(program)
    accesses = [op for op in explorer.ops(*_LOADS, *_STORES) if op.function and _may_change(explorer, op)]
    if any(op.name in _STORES for op in accesses):
        reaching = _with_calls(explorer, accesses)
        # IREE may make regions of a function's blocks, too.
        if any(op.function and op.block is not op.function.regions[0][0] for op in reaching):
            _add_fences(explorer, plan, accesses)
        # Any value may fold to a load or a constant. An initializer that reads no state has nothing to lose by that.
        users = {op.function for op in reaching if op.name not in _STORES}
        for store in explorer.ops(*_STORES):
            if store.function in users or not _is_initializer(store.function):
                _hide(program, plan, store, [0])
    _hide_interfaces(explorer, plan, [each for each in explorer.ops(*_FUNCTIONS) if _may_stay(explorer, each)])
    program.apply(plan)
    return bool(plan)


def remove_guards(program: Program) -> None:
    """Undo `guard_model` in `stream.async` IR."""
    if not program.ops(_BARRIER):
        return
    explorer, plan = Explorer(program), Plan(program)
    for fence in explorer.ops("util.func"):
        if (fence.symbol or "").startswith(_FENCE):
            for op in (*explorer.calls_to(fence), fence):
                plan.erase(op)
    for barrier in reversed(explorer.ops(_BARRIER)):
        marks = [value.home.attribute("value") for value in barrier.operands[1:] if value.type.text == "i32"]
        if marks == [_MARK]:
            plan.replace_uses(barrier.results[0], barrier.operand(0))
            plan.erase(barrier)
    program.apply(plan)


def guard_stores(program: Program) -> None:
    """Guard the stores of scalars, and of buffers that may be just what a load gave, as after an update in place."""
    if not program.ops("util.global.store"):
        return
    explorer, plan = Explorer(program), Plan(program)
    stores = explorer.ops("util.global.store")
    writers: dict[Op | None, list[Op]] = {}
    for store in stores:
        writers.setdefault(explorer.target(store), []).append(store)
    writers = {state: _with_calls(explorer, ops) for state, ops in writers.items()}

    def is_at_risk(store: Op, load: Op) -> bool:
        if (state := explorer.target(store)) is not explorer.target(load):
            return _may_change(explorer, load) or not _is_initializer(store.function)
        others = [op for op in writers[state] if op is not store]
        if load.block is store.block:
            return any(load.index < op.index < store.index for op in others)
        return load.function is not store.function or any(op.function is store.function for op in others)

    for store in stores:
        is_scalar_state = not (_is_resource(store.operand(0)) or _is_initializer(store.function))
        if is_scalar_state or any(is_at_risk(store, load) for load in _loads_of(explorer, store.operand(0))):
            _hide(program, plan, store, [0])
    program.apply(plan)


def has_private_calls(program: Program) -> bool:
    return bool(program.ops("util.call") and _callees(Explorer(program)))


def guard_calls(program: Program) -> None:
    """Guard the calls that are left in `stream.cmd` IR, once they also pass sizes, offsets and timepoints.

    Any earlier, a barrier would turn a subview into an object, which cannot be made before its buffer is allocated.
    """
    explorer, plan = Explorer(program), Plan(program)
    _hide_interfaces(explorer, plan, _callees(explorer))
    program.apply(plan)


def _hide(program: Program, plan: Plan, op: Op, operands: Iterable[int]) -> None:
    for index in operands:
        value, type = op.operand(index), op.operand(index).type
        if type.text.startswith("tuple"):  # IREE's input conversion fails on a barrier of these two kinds
            message = f"{op.name} passes a tuple, which dfx cannot guard, so IREE may mix up its parts; flatten it"
            warnings.warn(f"{op.source or op.location}: {message}", stacklevel=2)
        elif not type.text.startswith(("!torch.", "!stablehlo.")):  # a function that takes torch's types is inlined
            plan.set_operand(op, index, _hidden_without_sign(program, plan, value, op))


def _hidden_without_sign(program: Program, plan: Plan, value: Value, before: Op) -> Value:
    """IREE makes StableHLO's integers signless, and cannot do that to a barrier."""
    signless = program.type(_SIGNED.sub("i", value.type.text))
    hide = _hidden_with_extents if signless.text.startswith("tensor") and None in (signless.shape or ()) else _hidden
    if signless.text == value.type.text or not any(name.startswith("stablehlo.") for name in program.op_names()):
        return hide(program, plan, value, before)
    cast = plan.create("stablehlo.bitcast_convert", [value], [signless], before=before).result
    return plan.create(
        "stablehlo.bitcast_convert", [hide(program, plan, cast, before)], [value.type], before=before
    ).result


def _hidden(program: Program, plan: Plan, value: Value, before: Op) -> Value:
    mark = plan.constant(_MARK, program.type("i32"), before=before)
    return plan.create(_BARRIER, [value, mark], [value.type, mark.type], before=before).results[0]


def _hidden_with_extents(program: Program, plan: Plan, tensor: Value, before: Op) -> Value:
    """IREE stores and passes the dynamic extents and the size beside a tensor, so they must come from barriers too.

    A reshape takes them from its operands. It would fold if it kept the type, so an axis is added and taken off again.
    """
    index, wider = program.type("index"), program.type(tensor.type.text.replace("<", "<1x", 1))
    axes = [
        plan.constant(axis, index, before=before) for axis, size in enumerate(tensor.type.shape or ()) if size is None
    ]
    extents = [plan.create("tensor.dim", [tensor, axis], [index], before=before).result for axis in axes]
    hidden = [_hidden(program, plan, extent, before) for extent in extents]
    value = plan.create("flow.tensor.reshape", [tensor, extents, extents], [wider], before=before).result
    value = _hidden(program, plan, value, before)
    value = plan.create("flow.tensor.tie_shape", [value, *hidden], [wider], before=before).result
    return plan.create("flow.tensor.reshape", [value, hidden, hidden], [tensor.type], before=before).result


def _is_resource(value: Value) -> bool:
    return value.type.text.startswith("!stream.resource")


# Globals


def _is_initializer(function: Op | None) -> bool:
    return function is not None and function.name == "util.initializer"


def _may_change(explorer: Explorer, access: Op) -> bool:
    symbol = access.attribute("global")
    declaration = explorer.lookup(access, symbol) if symbol else None
    return declaration is None or bool(declaration.attribute("is_mutable"))


def _with_calls(explorer: Explorer, ops: Sequence[Op]) -> list[Op]:
    """`ops`, and the calls that lead to them."""
    return list(reachable(ops, lambda op: explorer.calls_to(op.function) if op.function else ()))


def _loads_of(explorer: Explorer, value: Value) -> list[Op]:
    """The loads whose buffer `value` may be."""

    def sources(node: Node) -> list[Node]:
        return [flow.source for flow in explorer.flows_to(node) if flow.kind is not FlowKind.LOAD]

    start: Node = value
    nodes = reachable([start], sources)
    return [flow.op for node in nodes for flow in explorer.flows_to(node) if flow.kind is FlowKind.LOAD]


def _add_fences(explorer: Explorer, plan: Plan, accesses: Sequence[Op]) -> None:
    fences = {scope: _new_fence(explorer.program, plan, scope) for scope in set(map(explorer.symbol_scope, accesses))}
    for op in accesses:
        callee = {"callee": fences[explorer.symbol_scope(op)]}
        if op.name in _LOADS:
            plan.create("util.call", attributes=callee, before=op)
        else:
            plan.create("util.call", attributes=callee, after=op)


def _new_fence(program: Program, plan: Plan, module: Op) -> Attribute:
    """The symbol of a new function that does nothing, and that IREE neither inlines nor erases."""
    ops = module.regions[0][0].ops
    taken = {op.symbol for op in ops}
    name = next(name for number in count() if (name := f"{_FENCE}{number}") not in taken)
    attributes = {
        "sym_name": name,
        "sym_visibility": "private",
        "function_type": program.type("() -> ()"),
        "inlining_policy": program.attribute("#util.inline.never"),
    }
    body = plan.add_block(plan.create("util.func", attributes=attributes, before=ops[0], regions=1))
    zero = plan.constant(0, program.type("i32"), into=body)
    plan.create(_BARRIER, [zero], [zero.type], into=body)
    plan.create("util.return", into=body)
    return program.attribute(f"@{name}")


# Calls


def _callees(explorer: Explorer) -> list[Op]:
    """The functions whose signatures IREE may change."""
    called = (each for each in explorer.ops(*_FUNCTIONS) if each.has_body and explorer.calls_to(each))
    return [each for each in called if each.attribute("sym_visibility") in ("private", "nested")]


def _may_stay(explorer: Explorer, function: Op) -> bool:
    """Whether IREE may not inline it. Several blocks do not fit into the region of a loop or a branch.

    A public function counts too, as IREE makes it the private callee of a wrapper.
    """
    if len(function.regions[0]) > 1 and explorer.calls_to(function):
        return True
    attributes = function.attributes.items() if function.has_body else ()
    return any(name in _AGAINST_INLINING or "inline.never" in str(value) for name, value in attributes)


def _returns(explorer: Explorer, function: Op) -> list[Op]:
    return [block.ops[-1] for block in function.regions[0] if explorer.role(block.ops[-1]) is Role.RETURN]


def _hide_interfaces(explorer: Explorer, plan: Plan, functions: Iterable[Op]) -> None:
    """A number that is always the same stays in sight. IREE is right to pass it on, and sizes stay known by that."""
    for function in functions:
        for ops in (explorer.calls_to(function), _returns(explorer, function)):
            constants = Counter(
                (index, value.home.attributes["value"])
                for op in ops
                for index, value in enumerate(op.operands)
                if value.home.name == "arith.constant" and not value.type.text.startswith("tensor")
            )
            uniform = {index for (index, _), times in constants.items() if times == len(ops)}
            for op in ops:
                _hide(explorer.program, plan, op, (index for index in range(len(op.operands)) if index not in uniform))
