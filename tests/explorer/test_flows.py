import dfx
from dfx.dialects import Runs, region_inputs
from dfx.explorer import Explorer


def flows(text):
    explorer = Explorer(dfx.parse(text))
    return explorer, {(str(flow.source), str(flow.target)) for flow in explorer.flows}


def test_llvm_functions_branches_and_linkage():
    explorer, found = flows("""
    llvm.func @declared(!llvm.ptr) -> !llvm.ptr
    llvm.func weak @weak(%w: !llvm.ptr) { llvm.return }
    llvm.func internal @inner(%p: !llvm.ptr) -> !llvm.ptr { llvm.return %p : !llvm.ptr }
    llvm.func @outer(%a: !llvm.ptr, %n: i32) {
      %r = llvm.call @inner(%a) : (!llvm.ptr) -> !llvm.ptr
      %d = llvm.call @declared(%r) : (!llvm.ptr) -> !llvm.ptr
      llvm.call @weak(%d) : (!llvm.ptr) -> ()
      %f = llvm.bitcast %n : i32 to f32
      llvm.switch %n : i32, ^one(%r : !llvm.ptr) [0: ^two(%d : !llvm.ptr)]
    ^one(%x: !llvm.ptr): llvm.return
    ^two(%y: !llvm.ptr): llvm.return
    }""")
    result = "result 0 of @inner"
    assert found == {("%a", "%p"), ("%p", result), (result, "%r"), ("%r", "%x"), ("%d", "%y")}
    assert [explorer.is_open(explorer.program.function(name)) for name in ("@inner", "@outer")] == [False, True]
    declared = explorer.program.value("@outer", "%d")
    assert explorer.entries_at(declared)
    assert explorer.exits_at(declared)


def test_the_operands_and_results_of_ad_regions():
    def listed(*names):
        return "[" + ", ".join(f"#enzyme.activity<enzyme_{name}>" for name in names) + "]"

    explorer, found = flows(f"""func.func @f(%x: f32, %dx: f32, %k: f32) {{
      %t, %p, %dp = enzyme.fwddiff_region(%x, %dx, %k) {{ ^bb0(%a: f32, %b: f32): enzyme.yield %b, %a : f32, f32 }}
        <{{activity = {listed("dup", "const")}, ret_activity = {listed("dupnoneed", "dup")}}}>
        : (f32, f32, f32) -> (f32, f32, f32)
      %q, %g = enzyme.autodiff_region(%x, %dx) {{ ^bb0(%c: f32): enzyme.yield %c : f32 }}
        <{{activity = {listed("active")}, ret_activity = {listed("active")}}}> : (f32, f32) -> (f32, f32)
      return }}""")
    assert found == {("%x", "%a"), ("%k", "%b"), ("%a", "%p"), ("%x", "%c"), ("%c", "%q")}
    inputs = region_inputs(explorer.ops("enzyme.fwddiff_region")[0])
    assert [tuple(map(str, entry)) for entry in inputs] == [("%a", "dup", "%x", "%dx"), ("%b", "const", "%k", "None")]


def test_loops_of_affine_stablehlo_and_linalg():
    explorer, found = flows("""func.func @f(%t: tensor<i1>, %x: f32, %m: memref<4xf32>) {
      %r = affine.for %i = 0 to 4 iter_args(%s = %x) -> f32 { affine.yield %s : f32 }
      %w = "stablehlo.while"(%t) ({ ^bb0(%c: tensor<i1>): stablehlo.return %c : tensor<i1> },
        { ^bb0(%b: tensor<i1>): stablehlo.return %b : tensor<i1> }) : (tensor<i1>) -> tensor<i1>
      linalg.fill ins(%x : f32) outs(%m : memref<4xf32>)
      return }""")
    carried = {(source, target) for source in ("%t", "%b") for target in ("%c", "%b", "%w")}
    assert found == {("%x", "%s"), ("%x", "%r"), ("%s", "%s"), ("%s", "%r"), *carried}
    assert explorer.runs(explorer.ops("linalg.fill")[0]) is Runs.PARALLEL
