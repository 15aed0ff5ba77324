"""Writing what the user says about a compile into the program, where the analyses find it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

from analyses.storage import Origins, declared_type
from analyses.target import TARGET_FLAGS
from dfx import Facts, InputError, Location, Plan, rewrite
from dfx.dialects import Apply, Role, stream
from dfx.ir import Op, Value

_SHAPE_CHECK = "hal.buffer_view.assert"


@rewrite(repeat=False)
def record_target(facts: Facts, *, settings: Mapping[str, str] | None = None) -> Plan:
    """Set the module's TARGET_FLAGS to `settings`, or without any take it off again."""
    plan, module = Plan(facts.program), facts.program.module
    if settings or module.attribute(TARGET_FLAGS) is not None:
        plan.set_attribute(module, TARGET_FLAGS, dict(settings) if settings else None)
    if settings:
        plan.did(module, f"is planned for {', '.join(f'{key}={value}' for key, value in settings.items())}")
    return plan


@rewrite(repeat=False)
def mark_donations(facts: Facts, *, donate: Iterable[int | str] = (), strict: bool = True) -> Plan:
    """Let the program overwrite these arguments: an index for every function, or `@function:index`."""
    plan = Plan(facts.program)
    plan_donations(facts, plan, donate, strict=strict)
    return plan


def plan_donations(facts: Facts, plan: Plan, donate: Iterable[int | str], *, strict: bool = True) -> None:
    """With `strict`, it is an error to name an argument that no function imports."""
    imports: dict[str, dict[str, list[stream.Import]]] = defaultdict(lambda: defaultdict(list))
    for each in stream.Import.all(facts.explorer):
        for origin in facts[Origins, each.buffer]:
            if (
                isinstance(origin, Value)
                and not origin.defining_op
                and facts.explorer.role(origin.home) is Role.FUNCTION
            ):
                imports[str(origin.index)][str(origin.home.symbol).removesuffix("$async")].append(each)
    # IREE may merge the imports of one argument, and keep any of them. So each must say that it is donated.
    groups = [group for by_function in imports.values() for group in by_function.values()]
    donated = [group for group in groups if any(each.is_donated for each in group)]
    for entry in donate:
        function, _, index = str(entry).removeprefix("@").rpartition(":")
        named = [group for name, group in imports[index].items() if function.removesuffix("$async") in ("", name)]
        if strict and not named:
            problem = f"cannot donate {entry}: no public function reads such a tensor"
            raise InputError(problem, Location(facts.program.name))
        donated += named
    for op in dict.fromkeys(each.op for group in donated for each in group if not each.is_donated):
        plan.set_attribute(op, "consume", facts.program.attribute("unit"))
        plan.did(op, "takes a donated argument, which may now be overwritten")


@rewrite(repeat=False)
def bind_shapes(facts: Facts, *, shapes: Mapping[int, Sequence[int]] | None = None) -> Plan:
    """Make the dimensions of arguments constants, in each function whose argument of that index can have the shape."""
    plan = Plan(facts.program)
    bound: dict[Value, int] = {}
    for view, shape in arguments_with(facts, shapes or {}).items():
        own = [(dim.result, shape[dim.axis]) for op, _ in view.uses if (dim := stream.Dim.match(op))]
        # The module may check an argument against the dimensions of another, and then compute with those.
        checked = (zip(op.operands[3:], shape, strict=False) for op, _ in view.uses if op.name == _SHAPE_CHECK)
        for value, size in (*own, *chain.from_iterable(checked)):
            if (dim := stream.Dim.match(value.defining_op)) and bound.setdefault(value, size) != size:
                other = f"dimension {dim.axis} of argument {dim.view.index}"
                raise InputError(f"these shapes make {other} both {bound[value]} and {size}, and the model needs one")
    for value, size in bound.items():
        plan.replace_uses(value, plan.constant(size, value.type, before=value.home))
        plan.did(value.home, f"becomes the constant {size}")
    return plan


def arguments_with(facts: Facts, shapes: Mapping[int, Sequence[int]]) -> dict[Value, Sequence[int]]:
    """The buffer views that can have the shape that is given for their index. It is an error if an index has none."""
    found: dict[Value, Sequence[int]] = {}
    for index, shape in shapes.items():
        if not all(isinstance(each, int) and 0 <= each < 1 << 62 for each in shape):
            raise InputError(f"the dimensions of argument {index} must be whole numbers that are not negative")
        declared = {view: known for view in _views(facts, index) if (known := _declared_shape(facts, view)) is not None}
        if not declared:
            raise InputError(f"argument {index} is no tensor of a public function")
        if not (fitting := [view for view, known in declared.items() if _fits(known, shape)]):
            stated = " or ".join(sorted({_text(each) for each in declared.values()}))
            raise InputError(f"argument {index} has the shape {stated}, and cannot be {_text(shape)}")
        found |= dict.fromkeys(fitting, shape)
    return found


def check_declared_bounds(facts: Facts, shapes: Mapping[int, Sequence[int]]) -> None:
    """Refuse a dimension above the bound that the model declares for it, as IREE's code may rely on that bound."""
    for view, shape in arguments_with(facts, shapes).items():
        for dim in filter(None, (stream.Dim.match(op) for op, _ in view.uses)):
            for most in _assumed_bounds(facts, dim.result):
                if shape[dim.axis] > most:
                    declared = f"dimension {dim.axis} of argument {view.index} is at most {most}"
                    raise InputError(f"the model declares that {declared}, so its shape cannot be {_text(shape)}")


def _assumed_bounds(facts: Facts, value: Value) -> Iterator[int]:
    """The upper bounds that every call assumes for `value`."""
    for op, _ in value.uses:
        for result in op.results if op.parent is op.function and op.block and op.block.index == 0 else ():
            expression = facts.explorer.expression(result)
            if isinstance(expression, Apply) and expression.function == "assume":
                assumed, _, most = expression.operands
                if assumed is value and isinstance(most, int):
                    yield most


def _views(facts: Facts, index: int) -> list[Value]:
    entries = (function.regions[0][0].arguments for function in facts.program.functions() if function.has_body)
    return [each[index] for each in entries if 0 <= index < len(each) and each[index].type.text == "!hal.buffer_view"]


def _declared_shape(facts: Facts, view: Value) -> Sequence[int | None] | None:
    users: list[Op] = [op for op, _ in view.uses]
    for imported in filter(None, map(stream.Import.match, users)):
        return imported.tensor_type.shape
    for op in users:
        if op.name == "hal.tensor.import":
            return op.attribute("target_encoding").shape  # type: ignore[no-any-return]
    if declared := declared_type(facts, view.home, view.index, is_result=False):  # one that is never read
        return declared.shape
    # The check takes the view, its element type and its encoding, and then its dimensions.
    return next(([None] * len(op.operands[3:]) for op in users if op.name == _SHAPE_CHECK), None)


def _fits(declared: Sequence[int | None], shape: Sequence[int]) -> bool:
    return len(declared) == len(shape) and all(a in (None, b) for a, b in zip(declared, shape, strict=True))


def _text(shape: Sequence[int | None]) -> str:
    return "x".join("?" if each is None else str(each) for each in shape) or "()"
