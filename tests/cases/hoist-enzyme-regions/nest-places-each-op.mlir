// RUN: dfx opt --hoist-enzyme-regions %s
// The sine depends on no active argument and leaves both regions, through two const arguments. The cosine is
// active in the outer one, and the exponential in the inner one.

func.func @nest_places_each_op(%x: f32, %dx: f32, %k: f32) -> f32 {
  %grad = enzyme.fwddiff_region(%x, %dx, %k) {
  ^bb0(%a: f32, %c: f32):
    %r = enzyme.fwddiff_region(%a, %dx, %a, %c) {
    ^bb0(%b: f32, %outer: f32, %cc: f32):
      %e = math.exp %b : f32
      %t = math.cos %outer : f32
      %s = math.sin %cc : f32
      %u = arith.mulf %e, %t : f32
      %w = arith.mulf %u, %s : f32
      enzyme.yield %w : f32
    } <{activity = [#enzyme.activity<enzyme_dup>, #enzyme.activity<enzyme_const>, #enzyme.activity<enzyme_const>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32, f32, f32) -> f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>, #enzyme.activity<enzyme_const>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32, f32) -> f32
  return %grad : f32
}

// CHECK-LABEL: func.func @nest_places_each_op(
// CHECK-SAME: %[[K:[a-z0-9]+]]: f32)
// CHECK: math.sin %[[K]] :
// CHECK: enzyme.fwddiff_region
// CHECK: ^bb0(%[[A:[^:]+]]: f32
// CHECK: math.cos %[[A]] :
// CHECK: enzyme.fwddiff_region
// CHECK: math.exp
