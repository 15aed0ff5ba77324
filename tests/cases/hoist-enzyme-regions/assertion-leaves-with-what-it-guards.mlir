// RUN: dfx opt --hoist-enzyme-regions %s
// Must change: nothing with an effect stays before the assertion, so it leaves, and the division can follow.

func.func @assertion_leaves_with_what_it_guards(%x: f32, %dx: f32, %ok: i1, %n: i32, %d: i32) -> f32 {
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    %s = math.sin %a : f32
    cf.assert %ok, "bad input"
    %q = arith.divsi %n, %d : i32
    %v = arith.sitofp %q : i32 to f32
    %r = arith.mulf %a, %v : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK-LABEL: func.func @assertion_leaves_with_what_it_guards(
// CHECK: cf.assert
// CHECK: arith.divsi
// CHECK: enzyme.fwddiff_region
