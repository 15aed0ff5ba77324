// RUN: dfx opt --hoist-enzyme-regions %s
// Must change: the inner derivative is a constant of the outer one. The sine then leaves it in its new place.

func.func @inner_region_leaves_whole(%x: f32, %dx: f32, %k: f32) -> f32 {
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    %v = enzyme.autodiff_region(%k, %k) {
    ^bb0(%b: f32):
      %s = math.sin %k : f32
      %w = arith.mulf %b, %s : f32
      enzyme.yield %w : f32
    } <{activity = [#enzyme.activity<enzyme_active>], ret_activity = [#enzyme.activity<enzyme_activenoneed>]}> : (f32, f32) -> f32
    %r = arith.mulf %a, %v : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK-LABEL: func.func @inner_region_leaves_whole(
// CHECK: math.sin
// CHECK: enzyme.autodiff_region
// CHECK: enzyme.yield
// CHECK: enzyme.fwddiff_region
