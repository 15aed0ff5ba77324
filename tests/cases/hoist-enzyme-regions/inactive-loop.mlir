// RUN: dfx opt --hoist-enzyme-regions %s
// Must change: the counted loop uses captures only and moves out whole; the loop after it uses the
// active value and stays.

func.func @inactive_loop(%x: f32, %dx: f32, %k: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c6 = arith.constant 6 : index
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    %w = scf.for %i = %c0 to %c6 step %c1 iter_args(%p = %k) -> f32 {
      %q = math.cos %p : f32
      scf.yield %q : f32
    }
    %r = scf.for %i = %c0 to %c6 step %c1 iter_args(%p = %w) -> f32 {
      %q = arith.mulf %p, %a : f32
      scf.yield %q : f32
    }
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK: math.cos
// CHECK-NOT: arith.mulf
// CHECK: enzyme.fwddiff_region
// CHECK-NOT: math.cos
// CHECK: arith.mulf
