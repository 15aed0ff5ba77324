// RUN: dfx opt --hoist-enzyme-regions %s
// Must change: nothing in the region writes memory, so the load can run ahead of it.

func.func @load_without_writer(%x: f32, %dx: f32, %weights: memref<?xf32>, %at: index) -> f32 {
  %grad = enzyme.autodiff_region(%x, %dx) {
  ^bb0(%a: f32):
    %t = math.tanh %a : f32
    %w = memref.load %weights[%at] : memref<?xf32>
    %r = arith.mulf %t, %w : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_active>], ret_activity = [#enzyme.activity<enzyme_activenoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK: memref.load
// CHECK: enzyme.autodiff_region
// CHECK-NOT: memref.load
// CHECK: enzyme.yield
