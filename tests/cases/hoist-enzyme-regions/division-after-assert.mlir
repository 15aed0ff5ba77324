// RUN: dfx opt --hoist-enzyme-regions %s
// Must stay: the assert, which needs the active value, is all that keeps a zero divisor away from
// the division.

func.func @division_after_assert(%x: f32, %dx: f32, %total: i32, %parts: i32) -> f32 {
  %zero = arith.constant 0 : i32
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    %finite = arith.cmpf ord, %a, %a : f32
    %nonzero = arith.cmpi sgt, %parts, %zero : i32
    %ok = arith.andi %finite, %nonzero : i1
    cf.assert %ok, "bad input"
    %share = arith.divsi %total, %parts : i32
    %w = arith.sitofp %share : i32 to f32
    %r = arith.mulf %a, %w : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK-NOT: arith.divsi
// CHECK: cf.assert
// CHECK: arith.divsi
