"""The values of `SetOf` and `Map`: immutable, and cheap to change by one key however large they are."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from typing import Any, Generic, TypeVar

from dfx.solver import _trie

K = TypeVar("K")
V = TypeVar("V")


class PersistentMap(Mapping[K, V]):
    """Every key has a value. Only those that differ from `default` are stored, listed and counted."""

    __slots__ = ("_root", "default")

    def __init__(self, root: _trie.Trie, default: V) -> None:
        self._root = root
        self.default = default

    def set(self, key: K, value: V) -> PersistentMap[K, V]:
        return self | {key: value}

    def without(self, keys: Iterable[K]) -> PersistentMap[K, V]:
        """With `keys` set back to the default."""
        return self | dict.fromkeys(keys, self.default)

    def differences(self, other: PersistentMap[K, V]) -> list[K]:
        """The stored keys whose values differ in two maps with one default. What they share costs nothing."""
        return _trie.differences(self._root, other._root)

    def __or__(self, changes: Mapping[K, V]) -> PersistentMap[K, V]:
        root = _trie.update(self._root, dict(changes), self.default)
        return self if root is self._root else PersistentMap(root, self.default)

    def __getitem__(self, key: K) -> V:
        value: V = _trie.get(self._root, key, self.default)
        return value

    def __contains__(self, key: object) -> bool:
        return _trie.get(self._root, key, self) is not self

    def get(self, key: K, default: Any = None) -> Any:
        return _trie.get(self._root, key, default)

    def __iter__(self) -> Iterator[K]:
        return _trie.keys(self._root)

    def __len__(self) -> int:
        return sum(map(len, _trie.leaves(self._root)))

    def __bool__(self) -> bool:
        return bool(self._root)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, PersistentMap):
            return bool(self.default == other.default) and _trie.equal(self._root, other._root)
        return super().__eq__(other)

    def __hash__(self) -> int:
        return hash((frozenset(self.items()), self.default))

    def __repr__(self) -> str:
        return f"PersistentMap({dict(self)}, default={self.default!r})"

    def _merged(self, other: PersistentMap[K, V], combine: Callable[[V, V], V]) -> PersistentMap[K, V]:
        """Key by key. `combine` must give a value back when it is combined with itself."""
        default = combine(self.default, other.default)

        def merge_leaves(a: _trie.Leaf, b: _trie.Leaf) -> _trie.Leaf:
            merged = {}
            for key in {**a, **b}:
                x, y = a.get(key, self.default), b.get(key, other.default)
                if (value := x if x is y else combine(x, y)) is not default and value != default:
                    merged[key] = value
            return a if merged == a else b if merged == b else merged

        if self.default == other.default:
            root = _trie.merge(self._root, other._root, merge_leaves)
        else:  # what they share may then have to go, so nothing can be skipped
            root = _trie.update(_trie.EMPTY, merge_leaves(dict(self), dict(other)), default)
        return self if root is self._root and default == self.default else PersistentMap(root, default)


class PersistentSet(Set[K], Generic[K]):
    """A finite set; or everything but a finite set, which can be tested and changed but not listed."""

    __slots__ = ("_root", "is_finite")

    def __init__(self, root: _trie.Trie, is_finite: bool) -> None:
        self._root = root  # the members; or if it is not finite, the exceptions
        self.is_finite = is_finite

    @classmethod
    def _from_iterable(cls, items: Iterable[Any]) -> PersistentSet[Any]:
        return PersistentSet(_trie.update(_trie.EMPTY, dict.fromkeys(items, True), False), True)

    def __or__(self, other: Iterable[Any]) -> PersistentSet[Any]:
        if type(other) is not PersistentSet:  # here and below, `isinstance` would cost more than the operation
            return self._with(other, self.is_finite)
        if self.is_finite and other.is_finite:
            if type(self._root) is not type(other._root):  # merging a leaf with a large set would visit all of that
                return other._with(self, True) if type(self._root) is dict else self._with(other, True)
            return self._merged(other, _union)
        if self.is_finite or other.is_finite:
            return other._with(self, False) if self.is_finite else self._with(other, False)
        return self._merged(other, _intersection)

    def __sub__(self, other: Iterable[Any]) -> PersistentSet[K]:
        if type(other) is PersistentSet and not other.is_finite:
            return self & ~other
        return self._with(other, not self.is_finite)

    def __and__(self, other: Iterable[Any]) -> PersistentSet[K]:
        if not isinstance(other, PersistentSet):
            return self._from_iterable(item for item in other if item in self)
        if self.is_finite and other.is_finite:
            return self._merged(other, _intersection)
        return ~(~self | ~other)

    def __xor__(self, other: Iterable[Any]) -> PersistentSet[Any]:
        theirs = other if isinstance(other, PersistentSet) else self._from_iterable(other)
        changed = self._from_iterable(_trie.differences(self._root, theirs._root))
        return changed if self.is_finite == theirs.is_finite else ~changed

    __ror__, __rand__ = __or__, __and__

    def __invert__(self) -> PersistentSet[K]:
        return PersistentSet(self._root, not self.is_finite)

    def __contains__(self, item: object) -> bool:
        return bool(_trie.get(self._root, item, False) == self.is_finite)

    def __iter__(self) -> Iterator[K]:
        if not self.is_finite:
            raise TypeError("this set holds everything, or nearly, so it cannot be listed")
        return _trie.keys(self._root)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return bool(self._root) or not self.is_finite

    def __eq__(self, other: object) -> bool:
        if type(other) is PersistentSet:
            return self.is_finite == other.is_finite and _trie.equal(self._root, other._root)
        return self.is_finite and isinstance(other, Set) and set(self) == other

    def __le__(self, other: Set[Any]) -> bool:
        return self | other == other

    def __ge__(self, other: Set[Any]) -> bool:
        return self | other == self

    def __hash__(self) -> int:
        return hash(frozenset(self)) if self.is_finite else ~hash(~self)

    def __repr__(self) -> str:
        return f"PersistentSet({list(self)})" if self.is_finite else f"~{~self!r}"

    def _with(self, items: Iterable[Any], stored: bool) -> PersistentSet[Any]:
        if type(old := self._root) is not dict:
            root = _trie.update(old, dict.fromkeys(items, stored), False)
            return self if root is old else PersistentSet(root, self.is_finite)
        leaf = old  # most sets are a single leaf, and transfer functions spend their time here
        for item in items:
            if (item in leaf) is not stored:
                leaf = old.copy() if leaf is old else leaf
                if stored:
                    leaf[item] = True
                else:
                    del leaf[item]
        return self if leaf is old else PersistentSet(_trie.balanced(leaf) if stored else leaf, self.is_finite)

    def _merged(self, other: PersistentSet[Any], merge_leaves: Callable[..., _trie.Leaf]) -> PersistentSet[Any]:
        root = _trie.merge(self._root, other._root, merge_leaves)
        return self if root is self._root else other if root is other._root else PersistentSet(root, self.is_finite)


def _union(a: _trie.Leaf, b: _trie.Leaf) -> _trie.Leaf:
    return a if b.keys() <= a.keys() else b if a.keys() <= b.keys() else a | b


def _intersection(a: _trie.Leaf, b: _trie.Leaf) -> _trie.Leaf:
    return a if a.keys() <= b.keys() else b if b.keys() <= a.keys() else dict.fromkeys(a.keys() & b.keys(), True)
