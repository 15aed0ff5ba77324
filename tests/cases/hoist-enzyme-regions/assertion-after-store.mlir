// RUN: dfx opt --hoist-enzyme-regions %s
// Must stay: when the assertion fails, the store has happened.

func.func @assertion_after_store(%x: f32, %dx: f32, %cell: memref<f32>, %ok: i1) -> f32 {
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    memref.store %a, %cell[] : memref<f32>
    cf.assert %ok, "bad input"
    enzyme.yield %a : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK-LABEL: func.func @assertion_after_store(
// CHECK-NOT: cf.assert
// CHECK: enzyme.fwddiff_region
// CHECK: memref.store
// CHECK: cf.assert
