// RUN: dfx opt --hoist-enzyme-regions %s
// Must change: a call with unknown effects stays, but it cannot affect a later operation that
// touches no memory and cannot trap.

func.func private @observe(f32) -> f32
func.func @pure_after_unknown_call(%x: f32, %dx: f32, %k: f32) -> f32 {
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    %t = func.call @observe(%a) : (f32) -> f32
    %w = math.cos %k : f32
    %r = arith.mulf %t, %w : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK: math.cos
// CHECK: enzyme.fwddiff_region
// CHECK: call @observe
