// RUN: dfx opt --simplify-wrappers %s
// Must change: the only buffer goes, but the wrapper remains with no inputs because the callee has
// a side effect.

func.func private @heartbeat(%idle: tensor<6xf32>) -> tensor<6xf32> {
  stablehlo.custom_call @tick() {has_side_effect = true} : () -> ()
  return %idle : tensor<6xf32>
}
func.func @host(%a: memref<6xf32>) {
  enzymexla.xla_wrapper @heartbeat (%a) : (memref<6xf32>) -> ()
  return
}

// CHECK: @tick
// CHECK: enzymexla.xla_wrapper
// CHECK-SAME: : () -> ()
