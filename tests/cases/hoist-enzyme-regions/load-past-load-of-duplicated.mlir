// RUN: dfx opt --hoist-enzyme-regions %s
// Must change: %cell may be the shadow %dp, but reverse mode adds to that only after the whole body. The
// other attributes are kept.

func.func @load_past_load_of_duplicated(%x: f32, %dx: f32, %p: memref<f32>, %dp: memref<f32>, %cell: memref<f32>) -> f32 {
  %grad = enzyme.autodiff_region(%p, %dp, %dx) {
  ^bb0(%m: memref<f32>):
    %t = memref.load %m[] : memref<f32>
    %v = memref.load %cell[] : memref<f32>
    %r = arith.mulf %t, %v : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], fn = "energy", ret_activity = [#enzyme.activity<enzyme_activenoneed>]}> : (memref<f32>, memref<f32>, f32) -> f32
  return %grad : f32
}

// CHECK-LABEL: func.func @load_past_load_of_duplicated(
// CHECK: memref.load
// CHECK: enzyme.autodiff_region
// CHECK: memref.load
// CHECK-NOT: memref.load
// CHECK: fn = "energy"
