// RUN: dfx opt --simplify-wrappers %s
// Must change: wrappers with different attributes share a copy, and each slot keeps its own.

func.func @k(%idle: tensor<4xf32> {my.gone}, %u: tensor<4xf32> {my.argument}) -> (tensor<4xf32> {my.gone}, tensor<4xf32> {my.result}) {
  %p = stablehlo.negate %u : tensor<4xf32>
  return %idle, %p : tensor<4xf32>, tensor<4xf32>
}
func.func @host(%a: memref<4xf32>, %b: memref<4xf32>) {
  enzymexla.xla_wrapper @k (%a, %b) <arg_attrs = [{my.gone}, {my.first}], res_attrs = [{my.gone}, {my.out}]> : (memref<4xf32>, memref<4xf32>) -> ()
  enzymexla.xla_wrapper @k (%b, %a) <arg_attrs = [{}, {my.second}]> {my.note} : (memref<4xf32>, memref<4xf32>) -> ()
  return
}

// CHECK: @k_reduced(%{{[^:]+}}: tensor<4xf32> {my.argument}) -> (tensor<4xf32> {my.result})
// CHECK: @k_reduced (
// CHECK-SAME: arg_attrs = [{my.first}], res_attrs = [{my.out}]
// CHECK: @k_reduced (
// CHECK-SAME: arg_attrs = [{my.second}]
// CHECK-SAME: my.note
