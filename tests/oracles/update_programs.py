"""Random programs that change a small part of a large tensor, with what numpy makes of them.

Each is a few steps on one state: moves within it, slices that are updated and put back, updates under a select, and
joins of its first rows with a new one. Many only look like what the rewrites match, such as a join whose
row is stored one place further on.
"""

import random
from itertools import count

import numpy as np

from tests.oracles.tensor_programs import Call, Function

_DATA = 512


def _type(shape, element="i32"):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def _listed(items):
    return ", ".join(map(str, items))


class UpdateProgram:
    """Its symbols end in its seed, so that several programs can share a module."""

    def __init__(self, seed):
        self._random, self._names, self._lines = random.Random(seed), count(), []
        pick, numbers = self._random.choice, np.random.default_rng(seed)
        self._shape = pick([(96,), (24, 16), (4, 24, 8), (3, 1, 32, 4)])
        self._owner = pick(["donated", "donated", "global", "kept"])
        is_dynamic = self._owner != "global" and self._random.random() < 0.3
        self._stated = ("?", *self._shape[1:]) if is_dynamic else self._shape
        self._data = numbers.integers(0, 24, _DATA, dtype=np.int32)
        self._types, self._arrays, self._results = {}, {}, []
        first = numbers.integers(-99, 99, self._shape, dtype=np.int32)
        whole, name = _type(self._stated), f"updates{seed}"
        self._types["%x"], self._arrays["%x"], state = whole, first, "%x"
        for _ in range(self._random.randint(1, 3)):
            state = pick([self._move, self._swap, self._put_back, *2 * [self._where, self._join]])(state)
        results = [state, *self._results]
        head, lines, arguments = "", self._lines, [first, self._data]
        parameter = f"%x: {whole}{' {iree.abi.output = 0 : index}' if self._owner == 'donated' else ''}, "
        if self._owner == "global":
            head = f"util.global private mutable @state{seed} = dense<{first.tolist()}> : {whole}\n"
            lines = [f"%x = util.global.load @state{seed} : {whole}", *lines]
            lines.append(f"util.global.store {state}, @state{seed} : {whole}")
            parameter, arguments = "", [self._data]
        types = _listed(self._types[each] for each in results)
        body = "\n  ".join([*lines, f"return {_listed(results)} : {types}"])
        self.text = f"{head}func.func @{name}({parameter}%data: {_type([_DATA])}) -> ({types}) {{\n  {body}\n}}\n"
        function = Function(name, [], [], frozenset([0] if self._owner == "donated" else []))
        self.call = Call(function, arguments, [self._arrays[each] for each in results])

    # Ops

    def _add(self, text, type=None, array=None):
        name = f"%v{next(self._names)}"
        self._lines.append(f"{name} = {text}")
        self._types[name], self._arrays[name] = type, array
        return name

    def _chance(self, odds):
        return self._random.random() < odds

    def _index(self, number):
        """A literal, or an `index` that is only known when the program runs."""
        if self._chance(0.5):
            return number
        at = self._random.randrange(_DATA)
        if at % 2 and number in self._data:  # read just as it is, which IREE does inside the kernel
            at = self._data.tolist().index(number)
        place = self._add(f"arith.constant {at} : index")
        read = self._add(f"tensor.extract %data[{place}] : {_type([_DATA])}")
        index = self._add(f"arith.index_cast {read} : i32 to index")
        if rest := number - self._data[at]:
            return self._add(f"arith.addi {index}, {self._add(f'arith.constant {rest} : index')} : index")
        return index

    def _fresh(self, shape):
        """A tensor of numbers from 0 to 23."""
        size = int(np.prod(shape))
        start = self._random.randrange(_DATA - size + 1)
        text = f"tensor.extract_slice %data[{start}] [{size}] [1] : {_type([_DATA])} to {_type([size])}"
        flat = self._add(text, _type([size]), self._data[start : start + size])
        if len(shape) == 1:
            return flat
        groups = [list(range(len(shape)))] if shape else []
        op, stated = ("expand", f" output_shape {list(shape)}") if shape else ("collapse", "")
        text = f"tensor.{op}_shape {flat} {groups}{stated} : {_type([size])} into {_type(shape)}"
        return self._add(text, _type(shape), self._arrays[flat].reshape(shape))

    def _empty(self, shape, element="i32"):
        extent = ""
        if "?" in shape:
            extent = self._add(f"tensor.dim %x, {self._add('arith.constant 0 : index')} : {self._types['%x']}")
        return self._add(f"tensor.empty({extent}) : {_type(shape, element)}")

    def _generic(self, inputs, maps, shape, element, body, array):
        """`body` makes `%r` of `%a0`, `%a1` and so on."""
        loops = _listed(f"d{dim}" for dim in range(len(shape)))
        stated = _listed(
            f"affine_map<({loops}) -> ({_listed(f'd{dim}' for dim in each)})>" for each in [*maps, range(len(shape))]
        )
        kinds, type = _listed(['"parallel"'] * len(shape)), _type(shape, element)
        elements = [*(self._types[each][:-1].replace("<", "x").split("x")[-1] for each in inputs), element]
        ins = f"ins({_listed(inputs)} : {_listed(self._types[each] for each in inputs)})" if inputs else ""
        text = f"""linalg.generic {{indexing_maps = [{stated}], iterator_types = [{kinds}]}}
      {ins} outs({self._empty(shape, element)} : {type}) {{
    ^bb0({_listed(f"%a{n}: {each}" for n, each in enumerate(elements))}):
      {body}
      linalg.yield %r : {element}
    }} -> {type}"""
        return self._add(text, type, array)

    def _box(self, sizes, strides=None, offsets=None):
        """The text of a slice, and numpy's index for it."""
        strides = strides or [1] * len(sizes)
        spans = [(size - 1) * stride + 1 for size, stride in zip(sizes, strides, strict=True)]
        offsets = offsets or [
            self._random.randint(0, min(3, whole - span)) for whole, span in zip(self._shape, spans, strict=True)
        ]
        index = tuple(slice(at, at + span, stride) for at, span, stride in zip(offsets, spans, strides, strict=True))
        return f"[{_listed(self._index(at) if at else 0 for at in offsets)}] {list(sizes)} {strides}", index

    def _small(self):
        """The sizes of a small box, and the shape of its part, which may lack the dimensions of size 1."""
        sizes = [self._random.choice([1, 1, 2, 3, whole]) for whole in self._shape]
        longest = self._shape.index(max(self._shape))
        sizes = [
            self._random.randint(1, 2) if dim == longest else min(size, self._shape[dim])
            for dim, size in enumerate(sizes)
        ]
        return sizes, [size for size in sizes if size > 1] if self._chance(0.3) else sizes

    def _strides(self, sizes):
        return [
            2 if 2 * size < whole and self._chance(0.15) else 1 for size, whole in zip(sizes, self._shape, strict=True)
        ]

    def _extract(self, tensor, box, shape):
        text = f"tensor.extract_slice {tensor}{box[0]} : {self._types[tensor]} to {_type(shape)}"
        return self._add(text, _type(shape), self._arrays[tensor][box[1]].reshape(shape))

    def _insert(self, part, tensor, box):
        array = self._arrays[tensor].copy()
        array[box[1]] = self._arrays[part].reshape(array[box[1]].shape)
        text = f"tensor.insert_slice {part} into {tensor}{box[0]} : {self._types[part]} into {self._types[tensor]}"
        return self._add(text, self._types[tensor], array)

    def _transpose(self, tensor, order):
        stated = self._types[tensor][len("tensor<") :].split("x")[:-1]
        shape, array = [stated[dim] for dim in order], self._arrays[tensor].transpose(order)
        text = f"linalg.transpose ins({tensor} : {self._types[tensor]}) outs({self._empty(shape)} : {_type(shape)})"
        return self._add(f"{text} permutation = {list(order)}", _type(shape), array)

    def _scatter(self, tensor):
        """Along the longest dimension. If that is not the first, it is between transposes, as JAX's is."""
        axis = self._shape.index(max(self._shape))
        order = [axis, *(dim for dim in range(len(self._shape)) if dim != axis)]
        target = self._transpose(tensor, order) if axis else tensor
        rows, adds, array = self._random.randint(1, 2), self._chance(0.4), self._arrays[target].copy()
        values, indices = self._fresh([rows, *array.shape[1:]]), self._fresh([rows, 1] if self._chance(0.5) else [rows])
        if self._chance(0.3):
            type, at = self._types[indices], self._arrays[indices]
            indices = self._add(f"arith.constant dense<{at.tolist()}> : {type}", type, at)
        for at, row in zip(self._arrays[indices].flat, self._arrays[values], strict=True):
            array[at] = row + adds * array[at]
        body = "%r = arith.addi %a, %b : i32\n      iree_linalg_ext.yield %r" if adds else "iree_linalg_ext.yield %a"
        text = f"""iree_linalg_ext.scatter dimension_map = [0] unique_indices({str(rows == 1).lower()})
      ins({values}, {indices} : {self._types[values]}, {self._types[indices]}) outs({target} : {self._types[target]}) {{
    ^bb0(%a: i32, %b: i32):
      {body} : i32
    }} -> {self._types[target]}"""
        result = self._add(text, self._types[target], array)
        return self._transpose(result, np.argsort(order).tolist()) if axis else result

    def _read(self, tensor):
        """Return the sum of all its elements, each weighted by its place."""
        array, zero = self._arrays[tensor], self._add("arith.constant dense<0> : tensor<i32>")
        loops = _listed(f"d{dim}" for dim in range(array.ndim))
        weighted = "\n      ".join(
            f"%i{dim} = linalg.index {dim} : index\n      %w{dim + 1} = arith.addi %w{dim}, %i{dim} : index"
            for dim in range(array.ndim)
        )
        text = f"""linalg.generic {{indexing_maps = [affine_map<({loops}) -> ({loops})>, affine_map<({loops}) -> ()>],
      iterator_types = [{_listed(['"reduction"'] * array.ndim)}]}}
      ins({tensor} : {self._types[tensor]}) outs({zero} : tensor<i32>) {{
    ^bb0(%a: i32, %b: i32):
      %w0 = arith.constant 1 : index
      {weighted}
      %w = arith.index_cast %w{array.ndim} : index to i32
      %p = arith.muli %a, %w : i32
      %r = arith.addi %p, %b : i32
      linalg.yield %r : i32
    }} -> tensor<i32>"""
        total = (array * (1 + np.indices(array.shape).sum(0))).sum().astype(np.int32)
        self._results.append(self._add(text, "tensor<i32>", total))

    # Steps

    def _move(self, state):
        sizes, shape = self._small()
        part = self._extract(state, self._box(sizes, self._strides(sizes)), shape)
        moved = self._insert(part, state, self._box(sizes, self._strides(sizes)))
        if self._chance(0.3):
            self._results.append(self._extract(state, self._box(sizes), shape))
        return moved

    def _swap(self, state):
        sizes, shape = self._small()
        one, other = self._box(sizes), self._box(sizes)
        half = self._insert(self._extract(state, other, shape), state, one)
        part = self._extract(state, one, shape)
        for source in self._random.choices([state, half], k=self._random.choice([0, 0, 1, 2])):
            more = self._extract(source, self._box(sizes), shape)
            part = self._add(
                f"arith.subi {part}, {more} : {_type(shape)}", _type(shape), self._arrays[part] - self._arrays[more]
            )
        return self._insert(part, half, other)

    def _put_back(self, state):
        """A slice is taken out, updated and put back, which may be elsewhere or after another update."""
        sizes = [self._random.choice([whole, max(whole // 2, 1), 1]) for whole in self._shape]
        shape, place = [size for size in sizes if size > 1] if self._chance(0.5) else sizes, self._box(sizes)
        part = self._extract(state, place, shape)
        for _ in range(self._random.randint(1, 2) if shape else 0):
            small = [self._random.randint(1, min(size, 2)) for size in shape]
            offsets = [self._random.randint(0, size - each) for size, each in zip(shape, small, strict=True)]
            index = tuple(slice(at, at + size) for at, size in zip(offsets, small, strict=True))
            box = f"{offsets} {small} {[1] * len(shape)}", index
            if self._chance(0.2):
                self._results.append(self._extract(part, box, small))
            part = self._insert(self._fresh(small), part, box)
        target = self._updated(state, self._random.choice([0, 0, 1]))
        return self._insert(part, target, self._box(sizes) if self._chance(0.2) else place)

    def _updated(self, state, times):
        for _ in range(times):
            sizes, shape = self._small()
            if self._chance(0.4) and "?" not in self._stated:
                state = self._scatter(state)
            else:
                state = self._insert(self._fresh(shape), state, self._box(sizes, self._strides(sizes)))
        return state

    def _where(self, state):
        counts = self._random.choice([(1, 0), (1, 0), (0, 1), (0, 1), (2, 0), (0, 2), (1, 1)])
        then, otherwise = (self._updated(state, times) for times in counts)
        if self._chance(0.25):
            self._read(self._random.choice([then, otherwise]))
        every, shape = range(len(self._shape)), self._stated
        dims = [dim for dim in every if shape[dim] != "?" and self._chance(0.4)][:2]
        given = self._fresh([shape[dim] for dim in dims])
        spread = np.expand_dims(self._arrays[given], [dim for dim in every if dim not in dims])
        is_set = "%k = arith.constant 12 : i32\n      %r = arith.cmpi slt, %a0, %k : i32"
        mask = np.broadcast_to(spread < 12, self._shape)
        if self._chance(0.3):  # one that also depends on the place
            dim = self._random.choice(every)
            is_set = f"""%i = linalg.index {dim} : index
      %j = arith.index_cast %i : index to i32
      %k = arith.addi %j, %a0 : i32
      %r = arith.trunci %k : i32 to i1"""
            mask = (spread + np.indices(self._shape)[dim]) % 2 == 1
        array, type = np.where(mask, self._arrays[then], self._arrays[otherwise]), self._types[state]
        if self._chance(0.3):
            body = f"{is_set.replace('%r', '%c')}\n      %r = arith.select %c, %a1, %a2 : i32"
            return self._generic([given, then, otherwise], [dims, every, every], shape, "i32", body, array)
        condition = self._generic([given], [dims], shape, "i1", is_set, mask)
        if self._chance(0.5) and "?" not in shape:
            return self._add(
                f"arith.select {condition}, {then}, {otherwise} : {self._types[condition]}, {type}", type, array
            )
        body = "%r = arith.select %a0, %a1, %a2 : i32"
        return self._generic([condition, then, otherwise], [every] * 3, shape, "i32", body, array)

    def _join(self, state):
        axis = self._shape.index(max(self._shape))
        start, length, rows = self._random.choice([0, 0, 2]), self._random.randint(8, 16), self._random.randint(1, 2)
        sizes = [self._random.choice([whole, whole, 1]) for whole in self._shape]
        corner = [self._random.randint(0, whole - size) for whole, size in zip(self._shape, sizes, strict=True)]

        def along(items, item):
            return [item if dim == axis else each for dim, each in enumerate(items)]

        def box(at, size):
            offsets, extents = along(corner, at), along(sizes, size)
            index = tuple(slice(offset, offset + extent) for offset, extent in zip(offsets, extents, strict=True))
            return f"{offsets} {extents} {[1] * len(sizes)}", index

        row = self._fresh(along(sizes, rows))
        stored = self._fresh(along(sizes, rows)) if self._chance(0.15) else row
        place = box(start + length + self._random.choice([0] * 6 + [-1, 1]), rows)
        way = self._random.choice(["before", "before and read", "after", "after", "whole"])
        new = self._insert(stored, state, place) if way.startswith("before") else None
        past = self._extract(new if way == "before and read" else state, box(start, length), along(sizes, length))
        type, array = _type(along(sizes, length + rows)), np.concatenate([self._arrays[past], self._arrays[row]], axis)
        if self._chance(0.5):
            joined = self._add(
                f"tensor.concat dim({axis}) {past}, {row} : ({self._types[past]}, {self._types[row]}) -> {type}",
                type,
                array,
            )
        else:
            joined = self._empty(along(sizes, length + rows))
            for part, at in ((past, 0), (row, length)):
                listed = f"{along([0] * len(sizes), at)} {list(self._arrays[part].shape)} {[1] * len(sizes)}"
                joined = self._add(
                    f"tensor.insert_slice {part} into {joined}{listed} : {self._types[part]} into {type}", type, array
                )
        if self._chance(0.2):
            self._results.append(
                self._extract(state, box(start + length + self._random.randint(-1, 3), 1), along(sizes, 1))
            )
        self._read(joined)
        if way == "whole":
            return self._insert(joined, state, box(start + self._random.choice([0, 0, 0, 1]), length + rows))
        return new or self._insert(stored, state, place)
