"""The symbols that stand in rules for values, ops and blocks: one each, and the names that `dfx why` takes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from functools import cache, cached_property
from typing import Any

from dfx._facts import Facts
from dfx.dialects import Slot
from dfx.ir import Block, Op, Value

TYPES: Mapping[str, tuple[type, ...]] = {"Value": (Value, Slot), "Op": (Op,), "Block": (Block,)}
THINGS = (Value, Slot, Op, Block)


class Symbols:
    """Things are named when first asked for, which may be after an edit has made them stale."""

    def __init__(self, facts: Facts) -> None:
        self._facts, self._program = facts, facts.program
        self._snapshot, self._functions = facts.program.module._snapshot, facts.program.functions()
        self._function_name = cache(facts.program.function_name)
        self._symbols: dict[object, str] = {}
        self._objects: dict[str, object] = {}
        self._listed: set[str] = set()

    def symbol(self, thing: object) -> str:
        """The symbol of a value, slot, op or block; of anything else, its text."""
        if not isinstance(thing, THINGS):
            return str(thing)
        if (symbol := self._symbols.get(thing)) is None:
            symbol = self._symbols[thing] = self._spell(thing)
            self._objects[symbol] = thing
        return symbol

    def find(self, symbol: object, type: str) -> Any:
        """What a symbol, or a thing in place of it, stands for among the things of one of the TYPES; or None."""
        if not isinstance(symbol, str):
            return symbol if isinstance(symbol, TYPES[type]) else None
        if symbol not in self._objects and type not in self._listed:  # a rule spelled it out
            self._listed.add(type)
            for thing in self._every(type):
                self.symbol(thing)
        found = self._objects.get(symbol)
        return found if isinstance(found, TYPES[type]) else None

    def thing(self, symbol: str) -> Any:
        """What `symbol` stands for, or if nothing the symbol itself."""
        if symbol in self._objects or not symbol.startswith("@"):
            return self._objects.get(symbol, symbol)
        return next(filter(None, (self.find(symbol, type) for type in TYPES)), symbol)

    def _every(self, type: str) -> list[object]:
        if type != "Value":
            return [*(self._program.ops() if type == "Op" else self._program.blocks())]
        ends = (end for flow in self._facts.explorer.flows for end in flow[:2] if isinstance(end, Slot))
        return [*self._program.values(), *ends]

    def _spell(self, thing: Value | Op | Block | Slot) -> str:
        if isinstance(thing, Slot):
            role = thing.role if thing.role == "global" else f"{thing.role} {thing.number}"
            return f"{self.symbol(thing.op)} ({role})"
        if isinstance(thing, Block):
            return f"{self.symbol(thing.parent)} ^{thing.region}.{thing.index}"
        function = self._function_name(thing.function)
        if thing.function is thing and self._namesakes[function] == 1:
            return function
        return f"{function} {self._snapshot.names.spelling(thing, self._snapshot)}"

    @cached_property
    def _namesakes(self) -> Counter[str]:
        return Counter(map(self._function_name, self._functions))
