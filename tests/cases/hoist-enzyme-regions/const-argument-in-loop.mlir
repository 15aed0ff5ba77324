// RUN: dfx opt --hoist-enzyme-regions %s
// Must change: the loop leaves, and its body then uses the operand that the const argument stands for.

func.func @const_argument_in_loop(%x: f32, %dx: f32, %k: f32) -> f32 {
  %grad = enzyme.autodiff_region(%k, %x, %dx) {
  ^bb0(%c: f32, %a: f32):
    %v = affine.for %i = 0 to 4 iter_args(%p = %x) -> f32 {
      %q = arith.addf %p, %c : f32
      affine.yield %q : f32
    }
    %r = arith.mulf %a, %v : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_const>, #enzyme.activity<enzyme_active>], ret_activity = [#enzyme.activity<enzyme_activenoneed>]}> : (f32, f32, f32) -> f32
  return %grad : f32
}

// CHECK-LABEL: func.func @const_argument_in_loop(
// CHECK-SAME: %[[K:[a-z0-9]+]]: f32)
// CHECK: arith.addf %{{.*}}, %[[K]] :
// CHECK: enzyme.autodiff_region
