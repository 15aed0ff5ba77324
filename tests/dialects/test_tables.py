"""Every op that the wheel has in the dialects that we claim has a row, and no row is more hopeful than MLIR."""

import mmap
import re
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import pytest
from iree.compiler import ir

import dfx
from dfx.dialects import AccessKind, MemoryEffect
from dfx.dialects._ops.linalg import _UNTIL_IREE_3_12
from dfx.dialects._tables import BUILT_IN, built_in

NOT_IN_THE_WHEEL = ("enzyme", "enzymexla")
CLAIMED = [dialect for dialect in BUILT_IN if dialect not in NOT_IN_THE_WHEEL]
STRIP_INVARIANT_GROUP = "llvm.intr.strip.invariant.group"  # which IREE 3.12 has too
ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def wheel():
    """A blank op of each name. The bindings cannot list ops, so each such string in the library is tried."""
    folder = Path(next(iter(find_spec("iree.compiler").submodule_search_locations)), "_mlir_libs")
    context, names = ir.Context(), set()
    context.load_all_available_dialects()
    with (
        open(next(folder.glob("*IREECompiler*")), "rb") as file,
        mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data,
    ):
        for dialect in CLAIMED:
            names.update(name.decode() for name in re.findall(dialect.encode() + rb"\.[\w.]+(?=\0)", data))
    with context, ir.Location.unknown():
        return {
            name: ir.Operation.create(name, ip=False).operation
            for name in names
            if context.is_registered_operation(name)
        }


def test_the_tables_and_the_wheel_have_the_same_ops(wheel):
    """But for those that only another supported IREE has. A misspelt row shows as an op without one."""
    rows = {name for dialect in CLAIMED for name in built_in(dialect).ops}
    assert set(wheel) - rows == set()
    if version("iree-base-compiler").startswith("3.14"):
        assert rows - set(wheel) == {*(f"linalg.{op}" for op in _UNTIL_IREE_3_12.split()), STRIP_INVARIANT_GROUP}


def implements(interface, op):
    try:
        interface(op, op.context)
    except ValueError:
        return False
    return True


# MLIR declares no effects for these. Their definitions say that they have none, or that they only hold or name things.
HARMLESS_ALTHOUGH_UNDECLARED = """
    flow.call flow.executable flow.func flow.tensor.dynamic_constant hal.executable hal.return tosa.variable
    affine.prefetch builtin.module func.call func.func gpu.binary gpu.func gpu.module llvm.call llvm.comdat_selector
    llvm.func llvm.intr.dbg.declare llvm.intr.dbg.label llvm.intr.dbg.value llvm.intr.eh.typeid.for
    llvm.intr.matrix.multiply llvm.intr.matrix.transpose llvm.intr.prefetch llvm.intr.vscale llvm.linker_options
    llvm.mlir.global llvm.mlir.global_ctors llvm.mlir.global_dtors llvm.mlir.ifunc llvm.module_flags
    llvm.named_metadata memref.global stream.async.func stream.cmd.func stream.executable util.call util.func
    util.global util.initializer util.unfoldable_constant"""


def test_a_row_without_effects_is_backed_by_mlir_or_listed(wheel):
    harmless = {name for name in wheel if built_in(name.partition(".")[0]).ops[name].effects == ()}
    declared = {
        name
        for name, op in wheel.items()
        if implements(ir.MemoryEffectsOpInterface, op) or op.has_trait(ir.RecursiveMemoryEffectsTrait)
    }
    assert harmless - declared == set(HARMLESS_ALTHOUGH_UNDECLARED.split())


def test_an_op_with_regions_says_how_it_runs_them(wheel):
    for name, op in wheel.items():
        row = built_in(name.partition(".")[0]).ops[name]
        assert row.runs or row.is_opaque or not op.has_trait(ir.RecursiveMemoryEffectsTrait), name


SAMPLES = sorted([*(ROOT / "tests" / "cases").rglob("*.mlir"), *(ROOT / "examples").glob("*.mlir")])


def test_rows_cover_the_accesses_that_mlir_declares_on_real_ops():
    compared = set()
    for path in SAMPLES:
        for load in dfx.ir.load_chunks(path, allow_unregistered=True):
            explorer = dfx.solve(load()).explorer
            for op in explorer.ops():
                row = explorer.row(op)
                if (effects := row.effects_of(op)) is None:
                    continue
                stated = {(each.kind, each.target(op)) for each in effects if isinstance(each, MemoryEffect)}
                stated |= {(AccessKind.ALLOCATE, on) for kind, on in stated if kind is AccessKind.ALLOCATE_AUTOMATIC}
                for kind, value in op.declared_effects or ():
                    if value and value.type.text.startswith(("memref", "!llvm.ptr")):
                        assert (kind, value) in stated, op
                        compared.add(op.name)
                for resource, size in row.byte_sizes(op).items() if row.byte_sizes else ():
                    assert (resource.type.text[:16], size.type.text) == ("!stream.resource", "index"), op
    assert len(compared) > 12


OWN_TABLES = {
    "analyses/_folding.py": "the folds of floats, conversions and splats",
    "analyses/affinity.py": "the ops that pin storage, and those that do no work",
    "analyses/alias/_sources.py": "the loads and stores of pointers",
    "analyses/alignment.py": "what is promised to be aligned",
    "analyses/dispatch_arguments.py": "the dispatches",
    "analyses/equal_values.py": "the ops that only compute",
    "analyses/float_ranges.py": "floating-point arithmetic",
    "analyses/footprint/_rearranging.py": "the ops of device code that transpose and broadcast",
    "analyses/globals.py": "accesses that have no role",
    "analyses/kernels.py": "the ops of device code",
    "analyses/load_time.py": "the ops that need no operand, and those that write parameters",
    "analyses/miscompiles.py": "the assertion of an argument's shape",
    "analyses/ownership/_variables.py": "variables on the stack",
    "analyses/partial_reads.py": "the ops that rename a size",
    "analyses/updates.py": "the slices, scatters and joins of tensors",
    "analyses/usage/_rules.py": "the usage that each stream op gives",
    "dfx/cli/_report/_stand_ins.py": "the constants that it makes",
    "dfx/pipeline/_checks.py": "the imports that mark an entry point",
    "dfx/pipeline/_stages.py": "the op that calls for a pass",
    "rewrites/_enzyme/simplify_wrappers/_callees.py": "the wrapper and its callee",
    "rewrites/_scalar/fold_constants.py": "the literals that it makes",
    "rewrites/_stream/annotate_affinities.py": "the ops whose attributes IREE cannot read back",
    "rewrites/_stream/copier.py": "the op that gives the length of a buffer",
    "rewrites/_stream/hoist_reads.py": "the load that stalls the host",
    "rewrites/_stream/order_overwrites.py": "the branches that it gives timepoints",
    "rewrites/_stream/refine_usage.py": "a constant whose type must stay",
    "rewrites/_stream/regions.py": "the arithmetic that it makes",
    "rewrites/_stream/settings.py": "the assertion of an argument's shape",
    "rewrites/_stream/sink_allocations.py": "the loops",
    "rewrites/_workarounds/_constants.py": "the initializers that it splits",
    "rewrites/_workarounds/_kernels.py": "the shifts that it makes",
}
ON_TENSORS = ("analyses/tensors/", "rewrites/_tensor/")
"""Rows describe no shapes and no indexing, so these read the ops of linalg and tensor by name."""


def test_no_op_is_named_outside_the_tables_that_own_it():
    """But for dfx/dialects and the code that reads, writes and runs IR. Ops that a plan creates do not count."""
    known = {name for dialect in BUILT_IN for name in built_in(dialect).ops}
    naming = set()
    for path in (path for package in ("dfx", "analyses", "rewrites") for path in (ROOT / package).rglob("*.py")):
        code = re.sub(r'(?s)""".*?"""|\.create\(\s*"[^"]*"', "", path.read_text())
        if known.intersection(re.findall(r'"([a-z]+\.[\w.]+)"', code)):
            naming.add(path.relative_to(ROOT).as_posix())
    assert {
        path
        for path in naming
        if not path.startswith(("dfx/dialects/", "dfx/ir/", "dfx/interpreter/", "dfx/toolchain/", *ON_TENSORS))
    } == {*OWN_TABLES}


def test_the_sizes_of_an_op_with_many_results_are_worked_out_once():
    results = ", ".join(["!stream.resource<*>{%size}"] * 300)
    program = dfx.parse(f"""util.func @f(%size: index) {{
      %r:300 = stream.async.dispatch @k::@f() : () -> ({results})
      util.return
    }}""")
    (op,) = program.ops("stream.async.dispatch")
    sizes = dfx.solve(program).explorer.row(op).byte_sizes
    assert len(sizes(op)) == 300
    assert sizes(op) is sizes(op)
