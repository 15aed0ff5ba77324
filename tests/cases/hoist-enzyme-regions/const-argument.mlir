// RUN: dfx opt --hoist-enzyme-regions %s
// Must change: the logarithm of the enzyme_const argument moves out and reads the matching operand,
// which is the third one because the dup argument takes two.

func.func @const_argument(%x: f32, %dx: f32, %base: f32) -> f32 {
  %grad = enzyme.fwddiff_region(%x, %dx, %base) {
  ^bb0(%a: f32, %b: f32):
    %l = math.log %b : f32
    %r = arith.divf %a, %l : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>, #enzyme.activity<enzyme_const>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32, f32) -> f32
  return %grad : f32
}

// CHECK: @const_argument(%{{[^:]+}}: f32, %{{[^:]+}}: f32, %[[BASE:[^:]+]]: f32
// CHECK: math.log %[[BASE]] :
// CHECK: enzyme.fwddiff_region
// CHECK-NOT: math.log
// CHECK: arith.divf
