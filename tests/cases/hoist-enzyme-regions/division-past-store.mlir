// RUN: dfx opt --hoist-enzyme-regions %s
// Must change: a store does not guard a division.

func.func @division_past_store(%x: f32, %dx: f32, %cell: memref<f32>, %n: i32, %d: i32) -> f32 {
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    memref.store %a, %cell[] : memref<f32>
    %q = arith.divsi %n, %d : i32
    %v = arith.sitofp %q : i32 to f32
    %r = arith.mulf %a, %v : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK-LABEL: func.func @division_past_store(
// CHECK: arith.divsi
// CHECK: enzyme.fwddiff_region
// CHECK: memref.store
