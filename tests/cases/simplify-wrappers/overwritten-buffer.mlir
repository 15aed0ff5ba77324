// RUN: dfx opt --simplify-wrappers %s
// Must stay: the callee never reads its argument, but it returns new contents for that buffer.

func.func private @reset(%old: tensor<6xf32>) -> tensor<6xf32> {
  %p = stablehlo.iota dim = 0 : tensor<6xf32>
  return %p : tensor<6xf32>
}
func.func @host(%a: memref<6xf32>) {
  enzymexla.xla_wrapper @reset (%a) : (memref<6xf32>) -> ()
  return
}

// CHECK: enzymexla.xla_wrapper
// CHECK-SAME: : (memref<6xf32>) -> ()
