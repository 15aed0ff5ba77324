"""Limits on nesting, checked before MLIR's recursive parser sees the text."""

from __future__ import annotations

import re
from itertools import accumulate

from dfx.ir._text import Malformed, mask

MAX_DEPTH = 2_500  # of each kind of bracket
MAX_ALIAS_DEPTH = 20_000  # of an attribute or type with its aliases written out
MAX_ALIAS_GROWTH = 10_000_000  # bytes by which an alias, written out, may be longer than its file
MAX_OPERATORS = 10_000  # in one affine expression
SHALLOW = 16  # this much fits on any thread's stack

_PAIRS = (b"{}", b"[]", b"()", b"<>")
_BRACKETS = b"".join(_PAIRS)
_CHUNK = 1 << 18
_COMMENT = b"\x01"


def check_nesting(text: bytes) -> int:
    """Refuse text that is nested too deeply. Returns how deep its braces go, which bounds the depth of its regions."""
    is_affine = b"affine" in text
    skeleton = _skeleton(text, _BRACKETS + b"#!=", is_affine)
    brackets = skeleton.translate(None, b"#!=\n")
    depths = [_depth(brackets, pair) for pair in _PAIRS]
    for pair, depth in zip(_PAIRS, depths, strict=True):
        if depth > MAX_DEPTH:
            raise Malformed(
                f"'{chr(pair[0])}' is nested {depth:,} deep, and the limit is {MAX_DEPTH:,}", _too_deep_at(text, pair)
            )
    aliases = skeleton.count(b"#=") + skeleton.count(b"!=")
    if aliases * sum(depths) > MAX_ALIAS_DEPTH:
        _check_aliases(text)
    if aliases > 1:
        _check_alias_growth(text)
    if len(text) > MAX_OPERATORS and is_affine:
        _check_expressions(text)
    return depths[0]


def _skeleton(text: bytes, kept: bytes, has_comparisons: bool) -> bytes:
    """The `kept` characters of `text` that are outside strings, comments, arrows and comparisons.

    This runs over every input, so it is built from the byte operations that Python does fastest, and in chunks, so
    that weights are not copied whole.
    """
    dropped = bytes(set(range(256)) - set(kept + b'"\n' + _COMMENT))
    pieces = []
    start = 0
    while start < len(text):
        end = start + _CHUNK
        while text[end - 1 : end + 1] in (b"->", b" >", b">=", b"<=", b"//", b"\\\\", b'\\"'):
            end += 1
        chunk = text[start:end]
        if b"\\" in chunk:
            chunk = chunk.replace(b"\\\\", b"").replace(b'\\"', b"")
        if b"/" in chunk:
            chunk = chunk.replace(_COMMENT, b"").replace(b"//", _COMMENT)
        if has_comparisons:
            chunk = chunk.replace(b" >=", b"").replace(b"<=", b"")
        if b">" in chunk:
            chunk = chunk.replace(b"->", b"")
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
    """Each alias can wrap the one before it, which nests without many brackets in any one place."""
    masked = mask(text)
    definitions = list(re.finditer(rb"([#!][\w$.-]++)\s*+=", masked))
    ends = [*(definition.start() for definition in definitions[1:]), len(masked)]
    depths: dict[bytes, int] = {}
    for definition, end in zip(definitions, ends, strict=False):
        first_value = masked.find(b"%", definition.end(), end)  # by then the ops have begun
        value = masked[definition.end() : end if first_value < 0 else first_value]
        own = len(value) - len(value.translate(None, b"{[(<"))
        if own > SHALLOW:
            own = sum(_depth(value.replace(b"->", b""), pair) for pair in _PAIRS)
        depths[definition[1]] = own + max(
            (depths.get(name, 0) for name in re.findall(rb"[#!][\w$.-]+", value)), default=0
        )
        if depths[definition[1]] > MAX_ALIAS_DEPTH:
            raise Malformed(f"aliases are nested more than {MAX_ALIAS_DEPTH:,} deep, the limit", definition.start())


def _check_alias_growth(text: bytes) -> None:
    """Aliases that repeat each other grow exponentially when printed. Locations and debug info stay aliases."""
    definition = rb"[ \t]*+([#!][\w$.-]++)\s*+=\s*+(?!loc\(|#llvm\.)(.*+(?:\n(?![ \t]*+[#!][\w$.-]++\s*+=)[ \t].*+)*+)"
    name = re.compile(rb"[#!][\w$.-]+")
    sizes: dict[bytes, int] = {}
    for match in filter(None, (re.match(definition, text), *re.finditer(rb"\n" + definition, text))):
        start, end = match.span(2)
        mentions = text.find(b"#", start, end) >= 0 or text.find(b"!", start, end) >= 0  # weights have none
        size = end - start + sum(sizes.get(each, 0) for each in (name.findall(text, start, end) if mentions else ()))
        if size > len(text) + MAX_ALIAS_GROWTH:
            limit = f"{MAX_ALIAS_GROWTH:,} bytes longer than the file, the limit"
            raise Malformed(f"written out, {match[1].decode()} is more than {limit}", match.start(1))
        sizes[match[1]] = size


def _check_expressions(text: bytes) -> None:
    """An affine expression is a tree as deep as it has operators, with or without brackets."""
    operators = _skeleton(text.replace(b"mod", b"+").replace(b"div", b"+"), b"+-*,:={}", False)
    if b"+" * (MAX_OPERATORS + 1) in operators.translate(bytes.maketrans(b"-*", b"++"), b"\n"):
        stretches = re.finditer(rb"[^,:={}]+", mask(text))
        longest = max(stretches, key=lambda match: match.end() - match.start())
        raise Malformed(f"an expression has more than {MAX_OPERATORS:,} operators, the limit", longest.start())
