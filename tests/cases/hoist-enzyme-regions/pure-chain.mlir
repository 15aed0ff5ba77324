// RUN: dfx opt --hoist-enzyme-regions %s
// Must change: both scalar operations depend on captures only and run once ahead of the region.

func.func @pure_chain(%x: f32, %dx: f32, %k: f32, %m: f32) -> f32 {
  %grad = enzyme.autodiff_region(%x, %dx) {
  ^bb0(%a: f32):
    %root = math.sqrt %k : f32
    %w = arith.divf %root, %m : f32
    %r = arith.mulf %a, %w : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_active>], ret_activity = [#enzyme.activity<enzyme_activenoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK: math.sqrt
// CHECK: arith.divf
// CHECK: enzyme.autodiff_region
// CHECK-NOT: math.sqrt
// CHECK-NOT: arith.divf
// CHECK: arith.mulf
// CHECK: enzyme.yield
