// RUN: dfx opt --simplify-wrappers %s
// Must change: the pass-through slot writes nothing, so it goes although its buffer is written.

func.func private @k(%u: tensor<4xf32>, %idle: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %p = stablehlo.negate %u : tensor<4xf32>
  return %p, %idle : tensor<4xf32>, tensor<4xf32>
}
func.func @host(%a: memref<4xf32>, %b: memref<4xf32>) {
  enzymexla.xla_wrapper @k (%a, %a) : (memref<4xf32>, memref<4xf32>) -> ()
  return
}

// CHECK: xla_wrapper @k (%{{[^,]+}}) : 
