"""Reads what MLIR 22 prints, where the MLIR of the bindings has another syntax.

MLIR 22 prints an op's own attributes in its attribute dictionary, and later versions refuse them there. Nothing lists
those attributes, but each of the parser's errors names one. Every op of that kind is then repaired at once, and the
parse is tried again: the number of tries depends on the kinds of op, not on how many there are.
"""

from __future__ import annotations

import re
from functools import partial
from typing import Any

from dfx.ir._bindings import all_ops, ir
from dfx.ir._diagnostics import MlirError, diagnosed, file_position
from dfx.ir._lazy import lazy
from dfx.ir._text import Edit, Malformed, Source
from dfx.ir._versions.named_ops import replace_stand_ins, stand_in_edits
from dfx.ir._versions.old_syntax import RESPELLED, OldText

_PREFIX = "dfx.renamed."  # with this before its name, an attribute is one that any op accepts
_INHERENT_ATTRIBUTE = re.compile(r"custom op '([^']+)' inherent attribute '(\w+)' cannot be parsed from attr-dict")


def parse_repaired(source: Source, error: MlirError, context: Any) -> tuple[Any, Source]:
    """Go on from the `error` that parsing `source` gave. Returns a module or an MlirError, and the text it is of."""
    repairs = _Repairs(source)
    failure = error, source
    while True:
        try:
            if not repairs.learn(*failure):
                return repairs.failure_before_guess or failure
            repaired = repairs.repaired()
        except Malformed:  # MLIR's own account of it will do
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
        self._edits: dict[str, list[Edit]] = {}  # by the name of an op, or of a respelling
        self._rewritten: set[str] = set()
        self.renamed: dict[str, set[str]] = {}
        """By op, the attributes that are renamed during the parse and get their names back after it."""
        self.has_stand_ins = False
        self.failure_before_guess: tuple[MlirError, Source] | None = None
        """What to report if the last repair, which was a guess, did not help."""

    @lazy
    def _text(self) -> OldText:
        return OldText(self._source.text)

    def repaired(self) -> Source:
        return self._source.edited(edit for edits in self._edits.values() for edit in edits)

    def learn(self, error: MlirError, tried: Source) -> bool:
        """Add a repair for `error`, if there is one that has not been tried."""
        message, position = error.message, error.position
        if not self.has_stand_ins and self._add_stand_ins():  # whatever the error, such ops cannot be read
            return True
        if refused := _INHERENT_ATTRIBUTE.match(message):
            return self._rename_attribute(*refused.groups())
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
        for name, (pattern, _) in RESPELLED.items():
            if name not in self._edits and re.search(pattern, suspect):
                self._edits[name] = self._text.respelled(name)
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
