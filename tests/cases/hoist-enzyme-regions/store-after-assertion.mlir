// RUN: dfx opt --hoist-enzyme-regions %s
// Must stay: when the assertion fails, the store has not happened.

func.func @store_after_assertion(%x: f32, %dx: f32, %cell: memref<f32>, %k: f32) -> f32 {
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    %ok = arith.cmpf ord, %a, %a : f32
    cf.assert %ok, "bad input"
    memref.store %k, %cell[] : memref<f32>
    enzyme.yield %a : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK-LABEL: func.func @store_after_assertion(
// CHECK-NOT: memref.store
// CHECK: enzyme.fwddiff_region
// CHECK: cf.assert
// CHECK: memref.store
