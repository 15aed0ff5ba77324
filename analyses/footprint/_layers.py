"""The layer of the model that each tensor belongs to, told from the parameters that feed it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from itertools import groupby, takewhile

from analyses.commands import typical_size
from analyses.footprint._contents import Contents, PlacedAccess

_ROLE = re.compile(r"[./](weight|bias|kernel|scale|embedding|gamma|beta|running_mean|running_var)$")


def layer_of(key: str) -> str:
    """`layers.1.mlp.up_proj` for the parameter `layers.1.mlp.up_proj.weight`."""
    return _ROLE.sub("", key)


def trace_parameters(
    accesses: Iterable[PlacedAccess], contents: Contents, key_at: Callable[[PlacedAccess], str | None]
) -> None:
    """Give each tensor the key of the largest parameter that its command reads, and a layer.

    A command without parameters belongs to the layer of its latest input. If others come from the same numbered block,
    as the queries and the keys of attention do, it belongs to the module that holds them all.
    """
    for _, own in groupby(accesses, key=lambda access: (access.op, access.step)):
        group = sorted(own, key=lambda access: -typical_size(access.length))
        reads = [access for access in group if access.reads]
        inputs = [tensor for access in reads if (tensor := contents.found.get(access)) and tensor.layer]
        inputs.sort(key=lambda tensor: -tensor.first)
        key = next(filter(None, map(key_at, reads)), None)
        layer = layer_of(key) if key else _common([tensor.layer or "" for tensor in inputs])
        for access in group:
            if access.writes and (tensor := contents.found.get(access)) and not tensor.layer:
                tensor.layer, tensor.parameter = layer, key or next((each.parameter for each in inputs), None)


def _common(layers: list[str]) -> str | None:
    if not layers:
        return None
    block = re.match(r".*?\.\d+\.", layers[0])
    alike = [each.split(".") for each in layers if block and each.startswith(block[0])]
    shared = takewhile(lambda parts: len(set(parts)) == 1, zip(*alike, strict=False))
    return ".".join(parts[0] for parts in shared) or layers[0]
