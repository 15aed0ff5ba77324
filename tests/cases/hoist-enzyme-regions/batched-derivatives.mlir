// RUN: dfx opt --hoist-enzyme-regions %s
// Must change: with a width, a shadow is a batch, but it is still one operand. The const argument is the third.

func.func @batched_derivatives(%x: f32, %dx: tensor<2xf32>, %k: f32) -> tensor<2xf32> {
  %grad = enzyme.fwddiff_region(%x, %dx, %k) {
  ^bb0(%a: f32, %c: f32):
    %v = math.sin %c : f32
    %r = arith.mulf %a, %v : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>, #enzyme.activity<enzyme_const>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>], width = 2 : i64}> : (f32, tensor<2xf32>, f32) -> tensor<2xf32>
  return %grad : tensor<2xf32>
}

// CHECK: %[[K:[a-z0-9]+]]: f32) ->
// CHECK: math.sin %[[K]] :
// CHECK: enzyme.fwddiff_region
// CHECK: width = 2
