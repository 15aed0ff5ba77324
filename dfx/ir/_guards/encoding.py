"""Refuses names that are not UTF-8, since the bindings end the process when they are asked for one."""

from __future__ import annotations

import re

from dfx.ir._text import Edit, Malformed, apply, mask, skip_space

_HIGH_BYTE = rb"\\[89A-Fa-f][0-9A-Fa-f]"


def with_readable_names(text: bytes) -> bytes:
    """Refuse such names of ops, symbols and attributes, and put `?` for the bytes in those of a location's files.

    Strings that are data may hold any bytes.
    """
    if text.isascii() and (b"\\" not in text or not re.search(_HIGH_BYTE, text)):
        return text
    masked = mask(text)
    edits = []
    brackets = [b""]
    for match in re.finditer(rb'([{\[(])|([}\])])|"_*"', masked):
        if match[1]:
            brackets.append(match[1])
        elif match[2]:
            del brackets[max(1, len(brackets) - 1) :]
        elif not _is_utf8(string := text[match.start() : match.end()]):
            before = masked[max(0, match.start() - 200) : match.start()].rstrip()
            after = masked[(next_token := skip_space(masked, match.end())) : next_token + 20]
            if re.match(rb":\s*\d", after):
                edits.append(Edit(*match.span(), re.sub(rb"\\\\|%s|[\x80-\xff]" % _HIGH_BYTE, _hidden, string)))
            elif (
                re.search(rb"@$|sym_name\s*=$", before)
                or (before.endswith((b"{", b",")) and brackets[-1] == b"{")
                or re.match(rb"\(\s*[%)]", after)
            ):
                raise Malformed("this name is not UTF-8", match.start())
    return apply(text, edits)


def _is_utf8(string: bytes) -> bool:
    unescaped = re.sub(rb"\\\\|%s" % _HIGH_BYTE, _unescaped, string)
    return unescaped.isascii() or unescaped.decode(errors="replace").encode() == unescaped


def _unescaped(escape: re.Match[bytes]) -> bytes:
    return escape[0] if escape[0] == b"\\\\" else bytes([int(escape[0][1:], 16)])


def _hidden(escape: re.Match[bytes]) -> bytes:
    return escape[0] if escape[0] == b"\\\\" else b"?" * len(escape[0])
