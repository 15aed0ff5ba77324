// RUN: dfx opt --simplify-wrappers %s
// Must stay: the wrapper says different things about the two slots.

func.func private @k(%u: tensor<4xf32>, %w: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %s = stablehlo.add %u, %w : tensor<4xf32>
  return %s, %s : tensor<4xf32>, tensor<4xf32>
}
func.func @host(%a: memref<4xf32>, %b: memref<4xf32>) {
  enzymexla.xla_wrapper @k (%a, %a) <arg_attrs = [{my.tag = 1}, {my.tag = 2}]> : (memref<4xf32>, memref<4xf32>) -> ()
  return
}

// CHECK: @host(%[[A:[^:]+]]: memref<4xf32>, %[[B:[^:]+]]: memref<4xf32>
// CHECK: @k (%[[A]], %[[A]])
