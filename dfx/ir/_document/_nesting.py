"""Limits on nesting, checked before MLIR's recursive parser sees the text."""

from __future__ import annotations

import re
from itertools import accumulate

from dfx.ir._document._text import Malformed, mask

MAX_DEPTH = 2_500  # of each kind of bracket
MAX_ALIAS_DEPTH = 20_000  # of an attribute or type with its aliases written out
MAX_OPERATORS = 10_000  # in one affine expression
SHALLOW = 16  # this much fits on any thread's stack

_PAIRS = (b"{}", b"[]", b"()", b"<>")
_BRACKETS = b"".join(_PAIRS)
_CHUNK = 1 << 18
_COMMENT = b"\x01"


def check_nesting(text: bytes) -> int:
    """Refuse text that is nested too deeply. Returns how deep its braces go, which bounds the depth of its regions."""
    skeleton = _skeleton(text, _BRACKETS)
    depths = [_depth(skeleton, pair) for pair in _PAIRS]
    for pair, depth in zip(_PAIRS, depths, strict=True):
        if depth > MAX_DEPTH:
            raise Malformed(
                f"'{chr(pair[0])}' is nested {depth:,} deep, and the limit is {MAX_DEPTH:,}", _too_deep_at(text, pair)
            )
    if len(skeleton) > MAX_ALIAS_DEPTH:
        _check_aliases(text)
    if len(text) > MAX_OPERATORS and b"affine" in text:
        _check_expressions(text)
    return depths[0]


def _skeleton(text: bytes, kept: bytes) -> bytes:
    """The `kept` characters of `text` that are outside strings, comments, arrows and comparisons.

    This runs over every input, so it is built from the byte operations that Python does fastest, and in chunks, so
    that weights are not copied whole.
    """
    dropped = bytes(set(range(256)) - set(kept + b'"\n' + _COMMENT))
    pieces = []
    start = 0
    while start < len(text):
        end = start + _CHUNK
        while text[end - 1 : end + 1] in (b"->", b">=", b"<=", b"//", b"\\\\", b'\\"'):
            end += 1
        chunk = text[start:end]
        if b"\\" in chunk:
            chunk = chunk.replace(b"\\\\", b"").replace(b'\\"', b"")
        if b"/" in chunk:
            chunk = chunk.replace(_COMMENT, b"").replace(b"//", _COMMENT)
        if b"=" in chunk or b">" in chunk:
            chunk = chunk.replace(b"->", b"").replace(b" >=", b"").replace(b"<=", b"")
        pieces.append(chunk.translate(None, dropped))
        start = end
    skeleton = b"".join(pieces)
    if b'"' in skeleton or _COMMENT in skeleton:
        skeleton = re.sub(rb'"[^"\n]*"?|\x01[^\n]*', b"", skeleton)
    return skeleton


def _depth(skeleton: bytes, pair: bytes) -> int:
    brackets = rest = skeleton.translate(None, bytes(set(range(256)) - set(pair)))
    for depth in range(SHALLOW):
        if pair[0] not in rest:
            return depth
        rest = rest.replace(pair, b"")  # takes off the innermost level
    return max(accumulate(brackets, lambda depth, byte: depth + 1 if byte == pair[0] else max(depth - 1, 0), initial=0))


def _too_deep_at(text: bytes, pair: bytes) -> int:
    depth = 0
    for match in re.finditer(rb"->| >=|<=|[%s]" % re.escape(pair), mask(text)):
        depth = max(0, depth + (match[0] == pair[:1]) - (match[0] == pair[1:]))
        if depth > MAX_DEPTH:
            return match.start()
    return 0


def _check_aliases(text: bytes) -> None:
    """Each alias can wrap the one before it, which nests without a limit on any one line."""
    if sum(text.count(start) for start in (b"#", b"!") if start in text) < 2 or not _may_define_aliases(text):
        return
    depths: dict[bytes, int] = {}
    defining, level, deepest = b"", 0, 0
    for match in re.finditer(rb"([#!][\w$.-]++)(\s*=)?|->|>=|<=|([(\[{<])|([)\]}>])|[%@]", mask(text)):
        name, defines, opens, closes = match.groups()
        if defines and level == 0:
            defining, deepest = name, 0
        elif name:
            deepest = max(deepest, level + depths.get(name, 0))
        elif opens:
            level += 1
            deepest = max(deepest, level)
        elif closes:
            level = max(0, level - 1)
        if defining and level == 0:
            depths[defining] = deepest
            if deepest > MAX_ALIAS_DEPTH:
                raise Malformed(f"aliases are nested more than {MAX_ALIAS_DEPTH:,} deep, the limit", match.start())


def _may_define_aliases(text: bytes) -> bool:
    """Whether there are enough definitions of aliases to go past the limit together."""
    definitions = sum(len(re.findall(start + rb"[\w$.-]++\s*=", text)) for start in (b"#", b"!"))
    return definitions * MAX_DEPTH * len(_PAIRS) > MAX_ALIAS_DEPTH


def _check_expressions(text: bytes) -> None:
    """An affine expression is a tree as deep as it has operators, with or without brackets."""
    operators = _skeleton(text.replace(b"mod", b"+").replace(b"div", b"+"), b"+-*,:={}")
    if b"+" * (MAX_OPERATORS + 1) in operators.translate(bytes.maketrans(b"-*", b"++"), b"\n"):
        stretches = re.finditer(rb"[^,:={}]+", mask(text))
        longest = max(stretches, key=lambda match: match.end() - match.start())
        raise Malformed(f"an expression has more than {MAX_OPERATORS:,} operators, the limit", longest.start())
