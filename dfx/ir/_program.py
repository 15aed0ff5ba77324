"""A program: one MLIR module that can be inspected, edited through plans, and written."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from dfx._errors import DfxError, EditError, InputError, Location, StaleError, suggest
from dfx._files import Path, display_name, read_bytes, replacing
from dfx.ir import _document
from dfx.ir._attributes import Attribute, intern_attribute
from dfx.ir._bindings import ir, is_known_dialect
from dfx.ir._document import Document
from dfx.ir._guards.threads import MLIR_LOCK, with_deep_stack
from dfx.ir._names import NameTracker, Originals, function_name
from dfx.ir._nodes import Block, Op, Snapshot, Value, index_width_of
from dfx.ir._plan import Plan
from dfx.ir._types import Type, TypeTable
from dfx.ir._walker import take_snapshot

if TYPE_CHECKING:
    from dfx.ir._editor import Editor

_Node = TypeVar("_Node", Op, Value)
_LONGEST_KEPT_FRAGMENT = 200
_BYTES_PER_OP = 100  # of text, roughly


class MlirObject(Protocol):
    """A module or an op of MLIR's Python bindings, from any package."""

    @property
    def operation(self) -> Any: ...


def load(path: Path | MlirObject, *, allow_unregistered: bool = False) -> Program:
    """Read and verify a file of MLIR text or bytecode, or copy a module of MLIR's bindings. `-` is standard input."""
    if isinstance(path, str | bytes | os.PathLike):
        return Program(_document.read_file(path, allow_unregistered=allow_unregistered))
    return parse(path, "<module>", allow_unregistered=allow_unregistered)


def parse(text: str | bytes | MlirObject, name: str = "<string>", *, allow_unregistered: bool = False) -> Program:
    """Like `load`, from memory."""
    if isinstance(text, str):
        text = text.encode(errors="surrogateescape")
    elif not isinstance(text, bytes | bytearray):
        text = _text_of(text)
    return Program(_document.read(bytes(text), name, allow_unregistered=allow_unregistered))


def _text_of(module: MlirObject) -> bytes:
    op: Any = getattr(module, "operation", None)
    if not hasattr(op, "get_asm"):
        raise TypeError(f"dfx reads a path, text, bytecode or an MLIR module, and was given {type(module).__name__}")
    # Another package, such as JAX, has another version of MLIR, and generic form is what versions share.
    is_foreign = not isinstance(op, ir.Operation)
    options = {"binary": True, "enable_debug_info": True, "print_generic_op_form": is_foreign}
    return bytes(with_deep_stack(partial(op.get_asm, **options)))


def load_chunks(path: Path, *, allow_unregistered: bool = False) -> list[Callable[[], Program]]:
    """One loader for each `// -----` chunk of a file, so that a bad chunk does not hide the others."""
    chunks = _document.split(read_bytes(path), display_name(path), allow_unregistered=allow_unregistered)
    return [partial(lambda read: Program(read()), read) for read in chunks]


class Program:
    """Made by `load` or `parse`. Threads can share a program; an edit makes every thread's ops stale."""

    _names: NameTracker

    def __init__(self, document: Document) -> None:
        self._document = document
        self._types = TypeTable(document.context)
        self._snapshot: Snapshot | None = None
        self._enters_executables = False
        self._checked_names: set[str] = set()
        self._fragments: dict[tuple[object, str], Any] = {}

    @property
    def name(self) -> str:
        """The name of its file."""
        return self._document.name

    def _position_in_text(self, subject: Op | Value) -> Location | None:
        """Where an op's name or a block argument is in the text. For bytecode, that text is a printing of it."""
        self._current()
        return self._names.position_in_text(subject)

    @property
    def module(self) -> Op:
        return self._current().ops[0]

    def ops(self, *names: str) -> Sequence[Op]:
        """All ops, or those with one of `names`, in text order. A name that its dialect does not have is an error."""
        snapshot = self._current()
        if not names:
            return list(snapshot.ops)
        for name in names:
            if name not in snapshot.by_name and name not in self._checked_names:
                self._check_op_name(name, list(snapshot.by_name))
        found = [op for name in dict.fromkeys(names) for op in snapshot.by_name.get(name, ())]
        return found if len(names) == 1 else sorted(found, key=lambda op: op.index)

    def _check_op_name(self, name: str, present: list[str]) -> None:
        """Refuse a name that MLIR does not have, if one that the program has is nearly the same."""
        dialect, _, mnemonic = name.rpartition(".")
        same_ending = [each for each in present if each.partition(".")[2] == mnemonic]
        same_dialect = [each for each in present if each.startswith(f"{name.partition('.')[0]}.")]
        context = self._document.context
        with MLIR_LOCK:
            related = [each for each in same_ending + same_dialect if context.is_registered_operation(each)]
            if related and not context.is_registered_operation(name):
                meant = suggest(name, related, cutoff=0.85 if dialect else 0.3)
                if meant and (same_dialect or not is_known_dialect(dialect, context)):
                    raise InputError(f"there is no op called {name}{meant}")
        self._checked_names.add(name)

    def op_names(self) -> Sequence[str]:
        """The distinct names of its ops."""
        return list(self._current().by_name)

    def blocks(self) -> Sequence[Block]:
        return list(self._current().blocks)

    def values(self) -> Sequence[Value]:
        return list(self._current().values)

    def types(self) -> Sequence[Type]:
        """The distinct types met so far, which include those of all values."""
        return list(self._current().types.by_hash.values())

    def functions(self) -> Sequence[Op]:
        """Functions, declarations and initializers."""
        names = self._current().function_names
        return self.ops(*names) if names else ()

    def function_name(self, function: Op | None) -> str:
        """`@name`. Initializers go by `@<initializer>`, and code outside any function by `@<module>`."""
        return function_name(function)

    def function(self, name: str) -> Op:
        """The function called `@name`."""
        found = self._functions_named(name)
        if len(found) != 1 or found[0] is None:
            raise InputError(f"{name} names {len(found)} functions, not one", Location(self.name))
        return found[0]

    def value(self, function: str, name: str) -> Value:
        """The value that `function` calls `name`.

        Among equal names, `%name:LINE` and `%name:LINE:COLUMN` pick by place, and `%name/2` picks the second.
        """
        return self._pick(self.values(), "value", function, "%" + name.removeprefix("%"))

    def op(self, function: str, name: str) -> Op:
        """The op called `name` in `function`, picked as `value()` picks: `memref.store:12`."""
        return self._pick(self.ops(), "op", function, name)

    def spelling(self, node: Op | Value) -> str:
        """The name by which `value()` or `op()` finds exactly `node`."""
        snapshot = self._current()
        return self._names.spelling(node, snapshot)

    def type(self, text: str) -> Type:
        return self._current().types.intern(self._fragment(ir.Type, text))

    def function_type(self, inputs: Sequence[Type], results: Sequence[Type]) -> Type:
        if any(type._table is not self._types for type in (*inputs, *results)):
            raise EditError("a type belongs to another program")
        return self._types.function(inputs, results)

    def attribute(self, text: str) -> Attribute:
        """The attribute that `text` spells, such as `1 : index`, for a plan to put on an op."""
        return intern_attribute(self._fragment(ir.Attribute, text), self._types)

    def _fragment(self, kind: Any, text: str) -> Any:
        """Rewrites ask for a few short ones many times, and reading one starts a thread."""
        if (found := self._fragments.get((kind, text))) is None:
            found = _document.read_fragment(kind, text, self._document.context)
            if len(text) <= _LONGEST_KEPT_FRAGMENT:
                self._fragments[kind, text] = found
        return found

    def enter_executables(self) -> None:
        """From now on, also list the device code in IREE's executables. Earlier ops, values and facts become stale."""
        if not self._enters_executables:
            self._current().stale = self._enters_executables = True
            self._names = self._names.after_edit({})

    def apply(self, plan: Plan) -> None:
        """Carry out a plan and verify the result. Earlier ops, values and facts become stale."""
        if (editor := with_deep_stack(self._edit, plan)) is None:
            return
        with self._breaking_on_error():
            if editor.changed_structure:
                from dfx.ir._guards.trial import try_in_a_child

                crash = InputError("MLIR's verifier crashes on the result; check block arguments and terminators")
                try_in_a_child(self._document.verify, _BYTES_PER_OP * len(plan._snapshot.ops), crash=crash)
            else:
                self._document.verify()
        self._names = self._names.after_edit(editor.made)
        self._document.broken_by = None

    def _edit(self, plan: Plan) -> Editor | None:
        from dfx.ir._editor import Editor

        snapshot = self._current()
        if plan._snapshot is not snapshot:
            raise StaleError("the plan was made for another program, or before an edit")
        if not plan:
            return None
        editor = Editor(self._document, snapshot, self._names.originals)
        snapshot.stale = self._document.is_edited = True
        self._document.broken_by = "it is still under way, or was interrupted"
        with self._breaking_on_error():
            editor.run(plan)
        return editor

    @contextmanager
    def _breaking_on_error(self) -> Iterator[None]:
        try:
            yield
        except DfxError as error:
            self._document.broken_by = error.message
            raise EditError(f"the edits would break the program: {error.message}", error.location) from None

    def text(self, *, generic: bool = False, locations: bool = False) -> str:
        file = io.BytesIO()
        self._document.write(file, generic=generic, locations=locations)
        return file.getvalue().decode(errors="surrogateescape")

    def save(self, path: Path, *, generic: bool = False, locations: bool = False, bytecode: bool = False) -> None:
        """Write the program. The file is replaced only on success; `-` is standard output."""
        with replacing(path) as file:
            self._document.write(file, generic=generic, locations=locations, bytecode=bytecode)

    def _current(self) -> Snapshot:
        snapshot = self._snapshot
        return snapshot if snapshot and not snapshot.stale else with_deep_stack(self._take_snapshot)

    def _take_snapshot(self) -> Snapshot:
        if self._snapshot and not self._snapshot.stale:  # another thread was first
            return self._snapshot
        root = self._document.intact_module().operation
        snapshot = take_snapshot(root, self._types, self._document, enters_executables=self._enters_executables)
        if self._snapshot is None:
            self._names = NameTracker(Originals(self._document, snapshot))
            self._types.index_width = index_width_of(snapshot.ops[0]) or self._types.index_width
        snapshot.names, snapshot.program = self._names, self
        self._snapshot = snapshot
        return snapshot

    def _pick(self, nodes: Sequence[_Node], noun: str, function: str, name: str) -> _Node:
        scopes = set(self._functions_named(function))
        placed_name, _, number = name.partition("/")
        wanted, *place = placed_name.split(":")
        nodes = [node for node in nodes if node.function in scopes]
        found = [node for node in nodes if node.name == wanted]
        # `%0` also stands for `%0#0`, except where it is the whole spelling of another value.
        if not any(self.spelling(node) == name for node in found):
            found = [node for node in nodes if node.name in (wanted, f"{wanted}#0")]
        if not found:
            hint = suggest(wanted, [node.name for node in nodes])
            raise InputError(f"{function} has no {noun} {wanted}{hint}", Location(self.name))
        placed = [
            node
            for ordinal, node in enumerate(found, 1)
            if number in ("", str(ordinal)) and list(map(str, node.location[1 : len(place) + 1])) == place
        ]
        if len(placed) == 1:
            return placed[0]
        choices = ", ".join(map(self.spelling, found[:8]))
        problem = f"has {len(placed)} {noun}s called {name}" if placed else f"has no {noun} {name}"
        raise InputError(f"{function} {problem}; pick one of {choices}", Location(self.name))

    def _functions_named(self, name: str) -> list[Op | None]:
        named = [(self.function_name(function), function) for function in (*self.functions(), None)]
        wanted = "@" + name.removeprefix("@").strip('"')
        if found := [function for known, function in named if known == wanted]:
            return found
        hint = suggest(wanted, [known for known, function in named if function])
        raise InputError(f"there is no function {wanted}{hint}", Location(self.name))
