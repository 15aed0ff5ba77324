"""Reads what MLIR 22 prints, where the MLIR of the bindings has another syntax.

MLIR 22 prints an op's own attributes in its attribute dictionary, and later versions refuse them there. Nothing lists
those attributes, but each of the parser's errors names one. Every op of that kind is then repaired at once, and the
parse is tried again: the number of tries depends on the kinds of op, not on how many there are.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from dfx.ir._bindings import all_ops, ir, lazy
from dfx.ir._diagnostics import MlirError, diagnosed, file_position
from dfx.ir._named_ops import replace_stand_ins, stand_in_edits
from dfx.ir._text import Malformed, Source, TextEdit, brace_pairs, closer, items, key_of, mask, on_one_line

_PREFIX = "dfx.renamed."  # with this before its name, an attribute is one that any op accepts
_INHERENT_ATTRIBUTE = re.compile(r"custom op '([^']+)' inherent attribute '(\w+)' cannot be parsed from attr-dict")


def parse_repaired(source: Source, error: MlirError, context: Any) -> tuple[Any, Source]:
    """Go on from the `error` that parsing `source` gave. Return a module or an MlirError, and its text."""
    repairs = _Repairs(source)
    failure = error, source
    while True:
        try:
            if not repairs.learn(*failure):
                return repairs.failure_before_guess or failure
            repaired = repairs.repaired()
        except Malformed:  # report MLIR's error
            return failure
        try:
            module = diagnosed(context, partial(ir.Module.parse, repaired.text, context))
            if repairs.renamed:
                _restore_names(module, repairs.renamed)
            if repairs.has_stand_ins:
                replace_stand_ins(module)
            if repairs.renamed or repairs.has_stand_ins:
                diagnosed(context, module.operation.verify)
        except MlirError as next_error:
            failure = next_error.with_traceback(None), repaired
        else:
            return module, repaired


class _Repairs:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._edits: dict[str, list[TextEdit]] = {}  # by the name of an op, or of a respelling
        self._rewritten: set[str] = set()
        self.renamed: dict[str, set[str]] = {}
        """By op, the attributes that are renamed during the parse and get their names back after it."""
        self.has_stand_ins = False
        self.failure_before_guess: tuple[MlirError, Source] | None = None
        """What to report if the last repair, which was a guess, did not help."""

    @lazy
    def _text(self) -> _OldText:
        return _OldText(self._source.text)

    def repaired(self) -> Source:
        return self._source.edited(edit for edits in self._edits.values() for edit in edits)

    def learn(self, error: MlirError, tried: Source) -> bool:
        """Add a repair for `error`, if there is one that has not been tried."""
        message, position = error.message, error.position
        if not self.has_stand_ins and self._add_stand_ins():  # whatever the error, such ops cannot be read
            return True
        if refused := _INHERENT_ATTRIBUTE.match(message):
            return self._rename_attribute(*refused.groups())
        if re.match(_NARROW_ALIGNMENT, message) and _NARROW_ALIGNMENT not in self._edits:
            self._edits[_NARROW_ALIGNMENT] = self._text.respelled(*_WIDER_ALIGNMENT)
            return True
        if invalid := re.match(r"'([^']+)' op ", message):
            self.failure_before_guess = None
            if invalid[1] in self.renamed:  # it may not be valid without the attributes that are renamed
                self.failure_before_guess = error, tried
                self._edits[invalid[1]] = self._text.as_properties(invalid[1], self.renamed.pop(invalid[1]))
                self._rewritten.add(invalid[1])
                return True
        line = tried.line(position.line) if position else b""
        named = re.match(r"custom op '([^']+)'", message)
        op_name = named[1] if named else self._text.op_on(line)
        # The verifier's errors go to an op's explicit location, if it has one, so the line says nothing then.
        if invalid:
            return self._respell(self._source.text)
        return self._respell(line) or (op_name is not None and self._rewrite(op_name))

    def _rename_attribute(self, op_name: str, key: str) -> bool:
        keys = self.renamed.setdefault(op_name, set())
        if key in keys or op_name in self._rewritten:
            return False
        keys.add(key)
        self._edits[op_name] = self._text.prefixed(op_name, keys, _PREFIX.encode())
        return bool(self._edits[op_name])

    def _add_stand_ins(self) -> bool:
        self._edits["named ops"] = list(stand_in_edits(self._source.text, self._text.masked))
        self.has_stand_ins = bool(self._edits["named ops"])
        return self.has_stand_ins

    def _rewrite(self, op_name: str) -> bool:
        if op_name in self._rewritten or not (edits := self._text.rewritten(op_name)):
            return False
        self._rewritten.add(op_name)
        self.renamed.pop(op_name, None)
        self._edits[op_name] = edits
        return True

    def _respell(self, suspect: bytes) -> bool:
        for name, (pattern, replacement) in _RESPELLED.items():
            if name not in self._edits and re.search(pattern, suspect):
                self._edits[name] = self._text.respelled(pattern, replacement)
                return True
        return False


def _restore_names(module: Any, renamed: dict[str, set[str]]) -> None:
    keys = sorted(set().union(*renamed.values()))
    for op in all_ops(module.operation):
        attributes = op.attributes
        for key in keys if len(attributes) else ():
            if (value := attributes.get(_PREFIX + key)) is not None:
                attributes[key] = value
                del attributes[_PREFIX + key]
                # An op silently drops a value of the wrong kind.
                if key not in attributes or attributes[key] != value:
                    raise MlirError(
                        f"'{op.name}' cannot take this kind of value as '{key}'", file_position(op.location)
                    )


# What takes the place of the attribute dictionary, for ops whose required attributes moved into their syntax.
# `$name` is an attribute's value, `?name` a flag, and what is not used stays in the dictionary.
_TEMPLATES = {
    "vector.extract_strided_slice": b"offsets = $offsets, sizes = $sizes, strides = $strides",
    "vector.insert_strided_slice": b"offsets = $offsets, strides = $strides",
    "vector.scan": b"reduction_dim = $reduction_dim, inclusive = $inclusive",
    "gpu.subgroup_mma_load_matrix": b"leadDimension $leadDimension ?transpose",
    "gpu.subgroup_mma_store_matrix": b"leadDimension $leadDimension ?transpose",
    "llvm.intr.matrix.transpose": b", rows = $rows, columns = $columns",
    "llvm.intr.masked.load": b"), alignment($alignment)",
    "llvm.intr.masked.store": b"), alignment($alignment)",
    "llvm.intr.masked.gather": b"), alignment($alignment)",
    "llvm.intr.masked.scatter": b"), alignment($alignment)",
}

# Other changes: a pattern whose first group is replaced, and the replacement.
_RESPELLED = {
    "enum attribute": (rb"#(?:gpu|nvvm|vector|linalg|llvm|arith|memref|tosa)(<(\w+) )(?=[\w|, ]+>)", rb".\2<"),
    "elementwise kind": (rb"linalg\.elementwise\s+(kind\s*=\s*#linalg\.elementwise_kind)<", b""),
    "index constant": (rb"llvm\.mlir\.constant\(-?\d+ : (index)\)\s*:\s*(i\d+)", rb"\2"),
    "generic index constant": (rb'"llvm\.mlir\.constant"\(\) <\{value = -?\d+ : (index)\}> : \(\) -> (i\d+)', rb"\2"),
    "retained nodes": (rb"\bretainedNodes = (#[\w$.]+(?:, #[\w$.]+)*)(?=[,>])", rb"[\1]"),
    "masked alignment": (rb'"llvm\.intr\.masked\.\w+"\([^()]*\) <\{alignment = \d+ : (i32)', b"i64"),
}
# IREE 3.12 still has the old custom syntax of the masked intrinsics, but already wants an i64.
_NARROW_ALIGNMENT = r"custom op 'llvm\.intr\.masked.* 'alignment' failed to satisfy constraint: 64-bit"
_WIDER_ALIGNMENT = rb"llvm\.intr\.masked\.\w+ [^{}()]*\{alignment = \d+ : (i32)", b"i64"

_OP_NAME = rb"(?<![\w$.@%#!^-])[a-z_]\w*+(?:\.[\w$]++)++"
_NEXT = re.compile(rb'->|[(\[{<)\]}]|"_*"\(|' + _OP_NAME)
_DICTIONARY = re.compile(rb'\{\s*+[\w$."]++\s*+[=,}]')
_PLAIN_OPERANDS = re.compile(rb"\s*+(?:%[\w$.#-]++\s*+,?\s*+)*+")
_FUNCTION_TYPE = re.compile(rb"\s*+:\s*+\(")


class _Dictionary(NamedTuple):
    op_start: int
    op_end: int  # of the op's name
    start: int
    end: int
    entries: dict[str, tuple[int, int]]


class _OldText:
    """A text, with the attribute dictionaries of its ops in custom form."""

    def __init__(self, text: bytes) -> None:
        self._text = text
        self.masked = mask(text)
        self._found: dict[str, list[_Dictionary]] = {}

    def op_on(self, line: bytes) -> str | None:
        match = re.search(_OP_NAME, mask(line))
        return match[0].decode() if match else None

    def prefixed(self, op_name: str, keys: set[str], prefix: bytes) -> list[TextEdit]:
        """Put `prefix` before the names `keys` in the dictionaries of an op."""
        spans = (found.entries[key] for found in self._dictionaries(op_name) for key in keys if key in found.entries)
        starts = (start + (self.masked[start] == ord('"')) for start, _ in spans)
        return [TextEdit(start, start, prefix) for start in starts]

    def as_properties(self, op_name: str, keys: set[str]) -> list[TextEdit]:
        """Move `keys` into a dictionary of properties, which some ops take just before that of attributes."""
        edits = []
        for found in self._dictionaries(op_name):
            entries = self._entries(found)
            if properties := [entries.pop(key) for key in sorted(keys) if key in entries]:
                edits.append(
                    TextEdit(found.start, found.end, b"<{%s}> %s" % (b", ".join(properties), _braced(entries)))
                )
        return edits

    def rewritten(self, op_name: str) -> list[TextEdit]:
        """Put an op whose syntax has changed into its new syntax, or into generic form if the old one was near that."""
        rewrite = self._by_template if op_name in _TEMPLATES else self._as_generic
        return [edit for found in self._dictionaries(op_name) for edit in rewrite(op_name, found)]

    def respelled(self, pattern: bytes, replacement: bytes) -> list[TextEdit]:
        matches = (match for match in re.finditer(pattern, self._text) if self.masked[match.start(1)] not in b"_ ")
        return [TextEdit(*match.span(1), match.expand(replacement)) for match in matches]

    def _by_template(self, op_name: str, found: _Dictionary) -> Iterator[TextEdit]:
        template, entries = _TEMPLATES[op_name], self._entries(found)
        if any(key.decode() not in entries for key in re.findall(rb"\$(\w+)", template)):
            return

        def filled(match: re.Match[bytes]) -> bytes:
            entry = entries.pop(match[2].decode(), b"")
            return entry if match[1] == b"?" else re.sub(rb"^[^=]*=\s*|\s*:\s*(?:i\d+|index)$", b"", entry)

        syntax = re.sub(rb"([$?])(\w+)", filled, template)
        if template.startswith(b")"):  # the operands are now in parentheses
            yield TextEdit(found.op_end, found.op_end, b"(")
            syntax += b" <nontemporal>" if entries.pop("nontemporal", None) else b""
        yield TextEdit(found.start, found.end, b"%s %s" % (syntax, _braced(entries)))

    def _as_generic(self, op_name: str, found: _Dictionary) -> Iterator[TextEdit]:
        operands = _PLAIN_OPERANDS.fullmatch(self.masked, found.op_end, found.start)
        if operands and _FUNCTION_TYPE.match(self.masked, found.end):
            yield TextEdit(found.op_start, found.op_end, b'"%s"(' % op_name.encode())
            yield TextEdit(found.start, found.start, b") ")

    def _entries(self, found: _Dictionary) -> dict[str, bytes]:
        return {key: on_one_line(self._text, self.masked, span) for key, span in found.entries.items()}

    def _dictionaries(self, op_name: str) -> list[_Dictionary]:
        if op_name not in self._found:
            # In a function, the ops of its own dialect may go without their prefix.
            dialect, _, short = op_name.partition(".")
            names = [op_name, short] if dialect == "func" else [op_name]
            patterns = (rb"%s(?<![\w$.@%%#!^-]%s)(?![\w$.])" % ((re.escape(name.encode()),) * 2) for name in names)
            matches = (match for pattern in patterns for match in re.finditer(pattern, self.masked))
            self._found[op_name] = [found for match in matches for found in self._dictionaries_after(*match.span())]
        return self._found[op_name]

    def _dictionaries_after(self, op_start: int, op_end: int) -> Iterator[_Dictionary]:
        """The dictionaries outside all other brackets, from an op's name to that of the next op."""
        offset = op_end
        while (match := _NEXT.search(self.masked, offset)) and match[0] in (b"->", b"(", b"[", b"{", b"<"):
            start = match.start()
            if match[0] == b"->":
                offset = match.end()
            elif match[0] == b"{":
                offset = self._braces.get(start, len(self.masked)) + 1
                if _DICTIONARY.match(self.masked, start):
                    yield _Dictionary(op_start, op_end, start, offset, dict(self._keyed(start)))
            else:
                offset = closer(self.masked, start) + 1

    def _keyed(self, opener: int) -> Iterator[tuple[str, tuple[int, int]]]:
        for entry in items(self.masked, opener):
            yield key_of(self._text, self.masked, entry).decode("latin-1"), entry

    @lazy
    def _braces(self) -> dict[int, int]:
        return brace_pairs(self.masked)


def _braced(entries: dict[str, bytes]) -> bytes:
    return b"{%s}" % b", ".join(entries.values()) if entries else b""
