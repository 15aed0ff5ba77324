// RUN: dfx opt --hoist-enzyme-regions %s
// Must change: the store goes to a different allocation, so it does not hold the load back.

func.func @load_past_unrelated_store(%x: f32, %dx: f32, %k: f32) -> f32 {
  %gain = memref.alloca() : memref<f32>
  %trace = memref.alloca() : memref<f32>
  memref.store %k, %gain[] : memref<f32>
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    memref.store %a, %trace[] : memref<f32>
    %w = memref.load %gain[] : memref<f32>
    %r = arith.mulf %a, %w : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK: memref.store
// CHECK: memref.load
// CHECK: enzyme.fwddiff_region
// CHECK-NOT: memref.load
// CHECK: memref.store
// CHECK-NOT: memref.load
// CHECK: enzyme.yield
