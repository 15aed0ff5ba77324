// RUN: dfx opt --hoist-enzyme-regions %s
// Must stay: the loop's operands are captures, but its body uses the active argument.

func.func @loop_captures_active(%x: f32, %dx: f32, %k: f32) -> f32 {
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    %r = affine.for %i = 0 to 4 iter_args(%p = %k) -> f32 {
      %q = arith.mulf %p, %a : f32
      affine.yield %q : f32
    }
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK-LABEL: func.func @loop_captures_active(
// CHECK-NOT: affine.for
// CHECK: enzyme.fwddiff_region
// CHECK: affine.for
