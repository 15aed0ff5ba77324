"""Adds ops on tensors to a plan, with sizes that may be dynamic."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from itertools import accumulate, pairwise
from math import prod

from analyses.formulas import Formula
from analyses.tensors import DYNAMIC, Dimension, Size, always_runs, is_tensor
from dfx import Facts, Plan
from dfx.ir import Attribute, Block, Op, Type, Value

_WITHOUT_EFFECTS = ("arith", "iree_linalg_ext", "linalg", "math", "tensor")


class Builder:
    """New ops go just before an op, or at the end of a block. They take the location of `like`."""

    def __init__(self, facts: Facts, plan: Plan, place: Op | Block, like: Op) -> None:
        self.facts, self.plan, self.like = facts, plan, like
        self.before, self.into = place if isinstance(place, Op) else None, place if isinstance(place, Block) else None
        self.index = facts.program.type("index")
        self._sizes: dict[Size, Value] = {}

    def create(
        self,
        name: str,
        operands: Sequence[Value | Sequence[Value]] = (),
        results: Sequence[Type] = (),
        attributes: Mapping[str, object] | None = None,
        regions: int = 0,
    ) -> Op:
        return self.plan.create(
            name, operands, results, attributes, before=self.before, into=self.into, like=self.like, regions=regions
        )

    def take(self, op: Op) -> None:
        """Move an op here."""
        self.plan.move(op, before=self.before, into=self.into)

    def arith(self, name: str, *operands: Value) -> Value:
        """An op of `arith` whose result has the type of its last operand."""
        return self.create(f"arith.{name}", operands, [operands[-1].type]).result

    def compare(self, predicate: str, left: Value, right: Value) -> Value:
        number = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge").index(predicate)
        return self.create("arith.cmpi", [left, right], [self.facts.program.type("i1")], {"predicate": number}).result

    def index_cast(self, value: Value, type: Type) -> Value:
        return value if value.type is type else self.create("arith.index_cast", [value], [type]).result

    def size(self, size: Size) -> Value:
        """As an `index`."""
        if size not in self._sizes:
            number = size if isinstance(size, int) else size.number
            if number is not None:
                made = self.plan.constant(number, self.index, before=self.before, into=self.into, like=self.like)
            else:
                assert isinstance(size, Formula)
                made = reduce(lambda a, b: self.arith("addi", a, b), [self._term(*each) for each in size.terms])
            self._sizes[size] = made
        return self._sizes[size]

    def _term(self, factor: int, variables: Sequence[Value | Dimension]) -> Value:
        parts = [self._variable(each) for each in sorted(variables, key=_place)]
        if factor != 1 or not parts:
            parts.append(self.size(factor))
        return reduce(lambda a, b: self.arith("muli", a, b), parts)

    def _variable(self, variable: Value | Dimension) -> Value:
        if isinstance(variable, Dimension):
            return self.create("tensor.dim", [variable.tensor, self.size(variable.dim)], [self.index]).result
        # IREE's code generator needs the declared bounds, as for the stack that a softmax takes.
        anchor = min(self.like.index, self.before.index if self.before else self.like.index)
        bounded = (op.results[n] for op, n in variable.uses if op.name == "util.assume.int" and always_runs(op))
        return self.index_cast(next((each for each in bounded if each.home.index < anchor), variable), self.index)

    def tensor_type(self, shape: Sequence[Size | None], element: Type | None) -> Type:
        dims = "".join(f"{size}x" if isinstance(size, int) else "?x" for size in shape)
        return self.facts.program.type(f"tensor<{dims}{element}>")

    def empty(self, shape: Sequence[Size], element: Type | None) -> Value:
        return self.create("tensor.empty", self.mixed(shape)[1], [self.tensor_type(shape, element)]).result

    def cast(self, tensor: Value, shape: Sequence[Size | None]) -> Value:
        """The tensor with a type that states the static sizes of `shape`, and no others."""
        type = self.tensor_type(shape, tensor.type.element)
        return tensor if type is tensor.type else self.create("tensor.cast", [tensor], [type]).result

    def expand(self, tensor: Value, shapes: Sequence[Sequence[Size]]) -> Value:
        """Split each dimension into those of one of `shapes`."""
        shape = [size for each in shapes for size in each]
        tensor = self.cast(tensor, [prod(each) for each in shapes])
        if len(shape) == len(shapes):
            return tensor
        return self.expand_groups(tensor, _consecutive(map(len, shapes)), shape)

    def expand_groups(self, tensor: Value, groups: Sequence[Sequence[int]], shape: Sequence[Size]) -> Value:
        static, dynamic = self.mixed(shape)
        attributes = {"reassociation": groups, "static_output_shape": static}
        type = self.tensor_type(shape, tensor.type.element)
        return self.create("tensor.expand_shape", [tensor, *dynamic], [type], attributes).result

    def collapse(self, tensor: Value, counts: Sequence[int]) -> Value:
        """Make one dimension of each run of so many."""
        shape, groups = tensor.type.shape or (), _consecutive(counts)
        if len(groups) == len(shape):
            return tensor
        runs = [[shape[dim] for dim in group] for group in groups]
        type = self.tensor_type([None if None in run else prod(filter(None, run)) for run in runs], tensor.type.element)
        return self.create("tensor.collapse_shape", [tensor], [type], {"reassociation": groups}).result

    def extract_slice(self, tensor: Value, offsets: Sequence[Size], shape: Sequence[Size]) -> Value:
        operands, attributes = self._slice(offsets, shape)
        type = self.tensor_type(shape, tensor.type.element)
        return self.create("tensor.extract_slice", [tensor, *operands], [type], attributes).result

    def insert_slice(self, part: Value, tensor: Value, offsets: Sequence[Size], shape: Sequence[Size]) -> Value:
        operands, attributes = self._slice(offsets, shape)
        return self.create(
            "tensor.insert_slice", [self.cast(part, shape), tensor, *operands], [tensor.type], attributes
        ).result

    def _slice(self, offsets: Sequence[Size], shape: Sequence[Size]) -> tuple[list[list[Value]], dict[str, object]]:
        (static_offsets, dynamic_offsets), (static_sizes, dynamic_sizes) = self.mixed(offsets), self.mixed(shape)
        attributes: dict[str, object] = {"static_offsets": static_offsets, "static_sizes": static_sizes}
        return [dynamic_offsets, dynamic_sizes, []], attributes | {"static_strides": [1] * len(shape)}

    def mixed(self, sizes: Sequence[Size]) -> tuple[list[int], list[Value]]:
        """The sizes as an op takes them: a list of the static ones, and operands for the others."""
        static = [size if isinstance(size, int) else DYNAMIC for size in sizes]
        return static, [self.size(size) for size in sizes if not isinstance(size, int)]

    def indexing_maps(self, depth: int, maps: Iterable[Sequence[int | str]]) -> list[Attribute]:
        def listed(indices: Iterable[int | str]) -> str:
            return ", ".join(f"d{index}" if isinstance(index, int) else index for index in indices)

        attribute = self.facts.program.attribute
        return [attribute(f"affine_map<({listed(range(depth))}) -> ({listed(each)})>") for each in maps]

    def generic(
        self,
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        maps: Sequence[Sequence[int | str]],
        reduces: Sequence[bool],
    ) -> tuple[Op, Block]:
        """A `linalg.generic` with one loop for each of `reduces`, and its empty body."""
        kinds = ("reduction" if each else "parallel" for each in reduces)
        attributes = {
            "indexing_maps": self.indexing_maps(len(reduces), maps),
            "iterator_types": [self.facts.program.attribute(f"#linalg.iterator_type<{kind}>") for kind in kinds],
        }
        op = self.create("linalg.generic", [inputs, outputs], [each.type for each in outputs], attributes, regions=1)
        elements = [(each.type.element if is_tensor(each) else None) or each.type for each in (*inputs, *outputs)]
        return op, self.plan.add_block(op, elements)


def replace_results(plan: Plan, replaced: Mapping[Value, Value]) -> None:
    """Give the uses of each old result to its new value, and erase the old ops. Call it last."""
    for old, new in replaced.items():
        plan.replace_uses(old, new)
    erase_with_inputs(plan, [old.home for old in replaced])


def erase_with_inputs(plan: Plan, ops: Iterable[Op]) -> None:
    """Erase `ops`, and the ops on tensors that only they used. Call it last, as it keeps what the plan uses."""
    gone, used = {each for op in ops for each in op.walk()}, plan.used_values()
    pending = sorted(gone, key=lambda op: op.index)
    for op in pending:
        if op.parent not in gone:
            plan.erase(op)
    while pending:
        for maker in (value.defining_op for value in pending.pop().operands):
            if not maker or maker in gone or maker.dialect not in _WITHOUT_EFFECTS or not is_tensor(maker.result):
                continue
            if all(value not in used and all(user in gone for user, _ in value.uses) for value in maker.results):
                plan.erase(maker)
                gone.update(maker.walk())
                pending += maker.walk()


def _consecutive(counts: Iterable[int]) -> list[list[int]]:
    return [list(range(start, end)) for start, end in pairwise(accumulate(counts, initial=0))]


def _place(variable: Value | Dimension) -> tuple[int, int, int]:
    """A sort key, so that the output does not depend on the order of a set."""
    value, dim = variable if isinstance(variable, Dimension) else (variable, 0)
    return value.home.index, value.index, dim
