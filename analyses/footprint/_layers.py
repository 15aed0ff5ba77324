"""The layer of the model that each tensor belongs to, told from the parameters that feed it and from call stacks.

A command that reads a parameter belongs to that parameter's module. Any other command takes the module of those that
share the most of its call stack: the scores of attention are computed within the same call of `self_attn` as `q_proj`
and `o_proj` are. All blocks of a model run the same lines, so that gives `layers.*.self_attn`. The number of the block
then comes from the tensors that the command reads, or else from the commands that read its results.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise, takewhile

from analyses.commands import typical_size
from analyses.footprint._contents import Contents, PlacedAccess, Tensor
from dfx import Location
from dfx.ir import Op

Frames = tuple[Location, ...]
"""A stack of the model's calls, outermost first."""

_ROLE = re.compile(
    r"[./](weight|bias|kernel|scale|embedding|gamma|beta|running_mean|running_var|num_batches_tracked)$"
    r"|[./](weight|bias)_([ih]h|hr|[kvg])(_\w+)?$"  # of torch's recurrent layers, attention and weight norm
    r"|(?<=_proj)_(weight|bias)$"
)
_LIFTED = re.compile(r"(^|\.)(_tensor_constant|_param_constant|lifted_tensor_)\d+$")
"""The names that torch makes up for tensors that belong to no module."""
_NUMBER = re.compile(r"(?<![^./])\d+(?![^./ ])")
_BLOCKS = re.compile(r"[./]?[^./]*[./]?\*.*")
"""From the list of blocks on: `.layers.*.mlp` of `model.layers.*.mlp`."""
_BLOCK = re.compile(r".*?[./]\d+[./]")
"""Up to the number of the block: `model.layers.1.` of `model.layers.1.mlp`."""
_JAX_CONTROL = re.compile(r"while|body|cond|scan|branch_\d+_fun|closed_call|checkpoint|remat\w*|custom_\w+|pjit|jit")


def layer_of(key: str) -> str | None:
    """`layers.1.mlp.up_proj` for the parameter `layers.1.mlp.up_proj.weight`."""
    return None if _LIFTED.search(key) else _ROLE.sub("", key)


def without_numbers(name: str) -> str:
    """`layers.*.mlp` for `layers.1.mlp`. Equal layers agree in this."""
    return _NUMBER.sub("*", name)


def folded(names: Collection[str]) -> str:
    """One name for layers that agree but for their numbers, with a star for each number in which they differ."""
    columns = zip(*(re.split(r"([./ ])", name) for name in names), strict=True)
    return "".join(parts[0] if len(set(parts)) == 1 else "*" for parts in columns)


@dataclass
class _Command:
    op: Op
    keys: list[str]
    """Of the parameters that it reads, the largest first."""
    inputs: list[Tensor]
    """The latest first."""
    outputs: list[Tensor]
    layer: str | None = None

    @property
    def key(self) -> str | None:
        return self.keys[0] if self.keys else None


def trace_parameters(
    accesses: Iterable[PlacedAccess], contents: Contents, key_at: Callable[[PlacedAccess], str | None]
) -> None:
    """Give each tensor a layer, and the key of the parameter that it is most directly computed from."""
    commands = list(_commands(accesses, contents, key_at))
    _drop_shared_parameters(commands)
    modules = _Modules(commands)
    for command in commands:
        command.layer = modules.layer_of(command)
        parameter = command.key or next(filter(None, (each.parameter for each in command.inputs)), None)
        for tensor in command.outputs:
            if not tensor.layer:
                tensor.layer, tensor.parameter = command.layer, tensor.parameter or parameter
    _number_by_readers(commands)


def _commands(
    accesses: Iterable[PlacedAccess], contents: Contents, key_at: Callable[[PlacedAccess], str | None]
) -> Iterator[_Command]:
    for (op, _), own in groupby(accesses, key=lambda access: (access.op, access.step)):
        group = sorted(own, key=lambda access: -typical_size(access.length))
        reads = [access for access in group if access.reads]
        inputs = sorted(filter(None, map(contents.found.get, reads)), key=lambda tensor: -tensor.first)
        outputs = [tensor for access in group if access.writes and (tensor := contents.found.get(access))]
        yield _Command(op, list(filter(None, map(key_at, reads))), inputs, outputs)


def _drop_shared_parameters(commands: Sequence[_Command]) -> None:
    """A parameter that one line applies to the tensors of several blocks, as T5 does its bias, names none of them."""
    block_of: dict[Tensor, str | None] = {}
    served: dict[tuple[str, Frames], set[str]] = defaultdict(set)
    for command in commands:
        block = next(filter(None, map(block_of.get, command.inputs)), None)
        for key in command.keys if block else ():
            served[key, _frames(command.op)].add(str(block))
        if command.key:
            own = _BLOCK.match(layer_of(command.key) or "")
            block = own[0] if own else None
        block_of |= dict.fromkeys(command.outputs, block)
    for command in commands:
        command.keys = [key for key in command.keys if len(served[key, _frames(command.op)]) < 2]


class _Modules:
    """The modules whose parameters are read within each call of the model."""

    def __init__(self, commands: Iterable[_Command]) -> None:
        self._uses: dict[str, set[Frames]] = defaultdict(set)
        self._within: dict[Frames, set[str]] = defaultdict(set)
        for command in commands:
            if command.key and (layer := layer_of(command.key)):
                self._uses[without_numbers(layer)].add(_frames(command.op))
        for layer, stacks in self._uses.items():
            for frames in stacks:
                for depth in range(1, len(frames) + 1):
                    self._within[frames[:depth]].add(layer)

    def layer_of(self, command: _Command) -> str | None:
        """With stars, if only the readers of its results can tell the block."""
        frames = _frames(command.op)
        if command.key and (layer := layer_of(command.key)):
            return self._borrower(without_numbers(layer), frames) or layer
        if node := _node(command.op):
            return node
        _, neighbours = self._neighbours(frames)
        if len(neighbours) == len(self._uses) or not (module := _common_module(neighbours)):
            return _of_inputs([each.layer for each in command.inputs if each.layer])  # the stack tells nothing
        same_trip = (each.layer for each in command.inputs if each.layer and not _is_later(_frames(each.op), frames))
        return next(filter(None, (_instance(module, each) for each in same_trip)), module)

    def _neighbours(self, frames: Frames, but: str | None = None) -> tuple[int, set[str]]:
        """How many frames it shares with the nearest readers of parameters, and their layers."""
        for depth in range(len(frames), 0, -1):
            if layers := self._within.get(frames[:depth], set()) - {but}:
                return depth, layers
        return 0, set()

    def _borrower(self, layer: str, frames: Frames) -> str | None:
        """The module that reads a parameter of `layer` here, if that is another one.

        Tied weights have one name, so the embedding inside `model` can read `lm_head.weight`.
        """
        if len(self._uses[layer]) == 1:
            return None
        depth, neighbours = self._neighbours(frames, but=layer)
        module = _BLOCKS.sub("", _common_module(neighbours))
        is_deeper = any(self._neighbours(other, but=layer)[0] < depth for other in self._uses[layer])
        return module if module and is_deeper and not _instance(module, layer) else None


def _number_by_readers(commands: Sequence[_Command]) -> None:
    """Replace the stars in layers. One stays where several blocks read a tensor, as they do a mask."""
    readers: dict[Tensor, list[str]] = defaultdict(list)
    for command in reversed(commands):
        if (module := command.layer) and "*" in module:
            found = (_instance(module, layer) for tensor in command.outputs for layer in readers[tensor])
            command.layer = folded(set(filter(None, found)) or {module})
            for tensor in command.outputs:
                if tensor.layer == module:
                    tensor.layer = command.layer
        for tensor in command.inputs:
            if command.layer and tensor not in command.outputs:
                readers[tensor].append(command.layer)


def _frames(op: Op) -> Frames:
    return op.provenance.frames[::-1]


def _is_later(first: Frames, second: Frames) -> bool:
    """Whether `first` is further down in the source. If it runs before `second`, it does so for an earlier block."""
    return next((a.file == b.file and a.line > b.line for a, b in zip(first, second, strict=False) if a != b), False)


def _instance(module: str, layer: str) -> str | None:
    """`layers.1.mlp` for `layers.*.mlp` and `layers.1.mlp.up_proj`; None if the layer is not within such a module."""
    start = "".join(re.split(r"([./])", layer)[: len(re.split(r"([./])", module))])
    return start if without_numbers(start) == without_numbers(module) else None


def _common_module(layers: Iterable[str]) -> str:
    columns = zip(*(re.findall(r"[./]?[^./]+", layer) for layer in layers), strict=False)
    return "".join(parts[0] for parts in takewhile(lambda parts: len(set(parts)) == 1, columns))


def _of_inputs(layers: Sequence[str]) -> str | None:
    """The layer of the latest input; or, if others come from the same block, the module that holds them all."""
    if not layers:
        return None
    block = _BLOCK.match(layers[0])
    return _common_module(each for each in layers if block and each.startswith(block[0])) or layers[0]


def _node(op: Op) -> str | None:
    """The module in the name of an ONNX node, `/encoder/layer.0/Add`, or of a JAX scope, `jit(f)/Encoder/add`."""
    frames, _, name = op.provenance
    if frames and (node := re.search(r"\.onnx#(.+)", frames[0].file, re.IGNORECASE)):
        path = node[1].strip("/").split("/")
        # The name of a module in a Sequential repeats that of the Sequential: `/net/net.3/Conv`.
        modules = [outer for outer, inner in pairwise(path) if not inner.startswith(f"{outer}.")]
        return ".".join(modules or path)
    scopes = (re.sub(r"\b(jvp|transpose|vmap)\(|\)+$", "", each) for each in (name or "").split("/")[:-1])
    return (
        "/".join(each for each in scopes if re.fullmatch(r"[\w.]+", each) and not _JAX_CONTROL.fullmatch(each)) or None
    )
