"""The viewer and its contents as one file."""

from __future__ import annotations

import base64
import hashlib
import html
import json
from importlib.resources import files
from string import Template
from typing import Any

_SCRIPTS = ("parts.js", "listing.js", "panel.js", "summary.js", "timeline.js", "main.js")


def render(contents: dict[str, Any]) -> bytes:
    style, script = _asset("page.css"), "\n".join(map(_asset, _SCRIPTS))
    # Only our own script and style may run, nothing may be fetched, and no string may be turned into markup.
    policy = (
        f"default-src 'none'; script-src '{_digest(script)}'; style-src '{_digest(style)}'; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    # HTML looks for nothing but `<` inside a script element.
    data = json.dumps(contents, separators=(",", ":")).replace("<", "\\u003c")
    parts = {"title": html.escape(contents["name"]), "policy": policy, "style": style, "script": script, "data": data}
    return Template(_asset("page.html")).substitute(parts).encode()


def _asset(name: str) -> str:
    return files("dfx.cli._report").joinpath(name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}"
