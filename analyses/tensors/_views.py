"""Tensors that are only another tensor rearranged: broadcast, repeated, transposed or reshaped.

Each dimension is a product of factors. A reshape regroups them, a transpose reorders them, and a broadcast adds some.
So a repeat, which is a broadcast and then a reshape, has a dimension with one factor that its source lacks.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple

from analyses.formulas import quotient
from analyses.tensors._loops import is_tensor, loop_nest
from analyses.tensors._shapes import CAST, COLLAPSE, EXPAND, RESHAPES, Size, groups_of, shape_of
from dfx import Facts
from dfx.ir import Op, Value


@dataclass(frozen=True, eq=False)
class Factor:
    size: Size


_Dims = tuple[tuple[Factor, ...], ...]
"""The factors of each dimension, outermost first. A dimension of size 1 has none."""


class View(NamedTuple):
    source: Value
    source_dims: _Dims
    dims: _Dims
    ops: tuple[Op, ...] = ()
    """Those that make the view of its source, in order."""

    @property
    def repeats(self) -> bool:
        """Whether it holds some element of its source more than once."""
        return len(_flat(self.dims)) > len(_flat(self.source_dims))

    def runs(self, factors: Sequence[Factor]) -> list[tuple[Factor, ...]]:
        """`factors` in runs that one index can serve: those that lie in this order in the source, or are not in it."""
        stored = _flat(self.source_dims)
        neighbours, found = set(pairwise(stored)), list[tuple[Factor, ...]]()
        for factor in factors:
            last = found[-1][-1] if found else None
            if last and ((last, factor) in neighbours or (last not in stored and factor not in stored)):
                found[-1] += (factor,)
            else:
                found.append((factor,))
        return found

    def expand(self, shapes: Sequence[Sequence[Size]]) -> View | None:
        """The view with each dimension split into several. None if a split does not fall on whole factors."""
        source_dims, dims = self.source_dims, list[tuple[Factor, ...]]()
        for factors, sizes in zip(self.dims, shapes, strict=True):
            if len(sizes) == 1:
                dims.append(factors)
                continue
            left = list(factors)
            for size in sizes:
                taken, missing = list[Factor](), size
                while missing != 1 and left:
                    if (rest := quotient(missing, left[0].size)) is not None:
                        taken.append(left.pop(0))
                        missing = rest
                    elif (rest := quotient(left[0].size, missing)) is not None:
                        outer, inner = Factor(missing), Factor(rest)
                        source_dims = _with_parts(source_dims, left[0], (outer, inner))
                        taken, left[0], missing = [*taken, outer], inner, 1
                    else:
                        break
                if missing != 1:
                    return None
                dims.append(tuple(taken))
            if left:
                return None
        return self._replace(source_dims=source_dims, dims=tuple(dims))


def view_of(facts: Facts, tensor: Value) -> View:
    """The tensor as a view of the earliest source that can be found, which may be the tensor itself."""
    chain_of_ops, source = list[Op](), tensor
    while (op := source.defining_op) and rearranges(facts, op):
        chain_of_ops.append(op)
        source = op.operand(0)
    view = _itself(facts, source)
    for op in reversed(chain_of_ops):
        after = _after(facts, view, op)
        view = after._replace(ops=(*view.ops, op)) if after else _itself(facts, op.result)
    return view


def rearranges(facts: Facts, op: Op) -> bool:
    """Whether the result of `op` is a view of its first operand."""
    if op.name in RESHAPES:
        return is_tensor(op.operand(0)) and is_tensor(op.result)
    nest = loop_nest(facts, op)
    if not (nest and nest.is_copy and is_tensor(op.operand(0))):
        return False
    read, shape = nest.maps[0], op.operand(0).type.shape or ()
    loops = [index for index, size in zip(read, shape, strict=True) if (index, size) != ("0", 1)]
    is_permutation = len(nest.maps[1]) == nest.depth and set(nest.maps[1]) == set(range(nest.depth))
    return is_permutation and len(set(loops)) == len(loops) and all(isinstance(each, int) for each in loops)


def _itself(facts: Facts, tensor: Value) -> View:
    dims = tuple(map(_factors, shape_of(facts, tensor)))
    return View(tensor, dims, dims)


def _factors(size: Size) -> tuple[Factor, ...]:
    return () if isinstance(size, int) and size == 1 else (Factor(size),)


def _after(facts: Facts, view: View, op: Op) -> View | None:
    shape = shape_of(facts, op.result)
    if op.name == CAST:
        return view
    if op.name == COLLAPSE:
        return view._replace(dims=tuple(_flat([view.dims[dim] for dim in group]) for group in groups_of(op)))
    if op.name == EXPAND:
        if not view.dims:
            return view._replace(dims=((),) * len(shape))
        return view.expand([[shape[dim] for dim in group] for group in groups_of(op)])
    nest = loop_nest(facts, op)
    assert nest
    by_loop = dict(zip(nest.maps[0], view.dims, strict=True))
    written = zip(nest.maps[1], shape, strict=True)
    return view._replace(dims=tuple(by_loop[loop] if loop in by_loop else _factors(size) for loop, size in written))


def _flat(dims: Sequence[Sequence[Factor]]) -> tuple[Factor, ...]:
    return tuple(chain.from_iterable(dims))


def _with_parts(dims: _Dims, whole: Factor, parts: tuple[Factor, ...]) -> _Dims:
    return tuple(_flat([parts if each is whole else (each,) for each in factors]) for factors in dims)
