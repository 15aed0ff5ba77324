// RUN: dfx opt --hoist-enzyme-regions %s
// Must stay: the load runs on every path, but one path overwrites the cell first.

func.func @load_after_conditional_store(%x: f32, %dx: f32, %cell: memref<f32>, %reset: i1, %k: f32) -> f32 {
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    cf.cond_br %reset, ^write, ^join
  ^write:
    memref.store %k, %cell[] : memref<f32>
    cf.br ^join
  ^join:
    %v = memref.load %cell[] : memref<f32>
    %r = arith.mulf %a, %v : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK-NOT: memref.load
// CHECK: enzyme.fwddiff_region
// CHECK: memref.load
