"""Short ways to write stream IR by hand. All sizes are constants named by their value, as `%c64`."""

import re

import dfx

ANY, VIEW = "!stream.resource<*>", "!hal.buffer_view"
EXTERNAL, TRANSIENT = "!stream.resource<external>", "!stream.resource<transient>"
_ACCESS = "offsets = [0], sizes = [16], strides = [1]"
_READ, _WRITTEN = (f"!iree_tensor_ext.dispatch.tensor<{kind}:tensor<16xi32>>" for kind in ("readonly", "writeonly"))


def executable(name, arguments, body):
    return f"""
    stream.executable private @{name} {{
      stream.executable.export public @{name}
      builtin.module {{
        func.func @{name}({", ".join(f"{each}: !stream.binding" for each in arguments)}) {{
          %c0 = arith.constant 0 : index
          {body}
          return
        }}
      }}
    }}"""


def _mapping(name, place):
    maps = f"indexing_maps = [affine_map<(i) -> ({place})>, affine_map<(i) -> (i)>]"
    body = f"""
        %in = stream.binding.subspan %a[%c0] : !stream.binding -> {_READ}
        %out = stream.binding.subspan %b[%c0] : !stream.binding -> {_WRITTEN}
        %x = iree_tensor_ext.dispatch.tensor.load %in, {_ACCESS} : {_READ} -> tensor<16xi32>
        %empty = tensor.empty() : tensor<16xi32>
        %y = linalg.generic {{{maps}, iterator_types = ["parallel"]}}
            ins(%x : tensor<16xi32>) outs(%empty : tensor<16xi32>) {{
        ^bb0(%element: i32, %unused: i32):
          %square = arith.muli %element, %element : i32
          linalg.yield %square : i32
        }} -> tensor<16xi32>
        iree_tensor_ext.dispatch.tensor.store %y, %out, {_ACCESS} : tensor<16xi32> -> {_WRITTEN}"""
    return executable(name, ["%a", "%b"], body)


KERNELS = _mapping("square", "i") + _mapping("reverse", "15 - i")
"""Both take 64 bytes and give 64. Only the first could work in place."""


def function(arguments, body, *, results="", before=""):
    """A program whose `@main` has this body, after the constants that it names."""
    numbers = sorted(set(map(int, re.findall(r"%c(\d+)", body))))
    constants = "\n".join(f"%c{number} = arith.constant {number} : index" for number in numbers)
    return dfx.parse(f"{before}\nutil.func public @main({arguments}) -> ({results}) {{\n{constants}\n{body}\n}}")


def imported(name, view, size=64, *, donated=False):
    tensor = f"tensor<{size}xi8> in {EXTERNAL}{{%c{size}}}"
    return f"{name} = stream.tensor.import {'consume' * donated} {view} : {VIEW} -> {tensor}"


def exported(name, value, size=64):
    return f"{name} = stream.tensor.export {value} : tensor<{size}xi8> in {EXTERNAL}{{%c{size}}} -> {VIEW}"


def messages(remarks):
    return [f"{remark.op.name.rpartition('.')[2]} {remark.message}" for remark in remarks]
