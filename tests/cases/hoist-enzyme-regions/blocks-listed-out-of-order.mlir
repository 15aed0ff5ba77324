// RUN: dfx opt --hoist-enzyme-regions %s
// Must stay: the store is listed after the load, but runs before it.

func.func @blocks_listed_out_of_order(%x: f32, %dx: f32, %cell: memref<f32>) -> f32 {
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    cf.br ^first
  ^second:
    %v = memref.load %cell[] : memref<f32>
    %r = arith.mulf %a, %v : f32
    enzyme.yield %r : f32
  ^first:
    memref.store %a, %cell[] : memref<f32>
    cf.br ^second
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK-LABEL: func.func @blocks_listed_out_of_order(
// CHECK-NOT: memref.load
// CHECK: enzyme.fwddiff_region
// CHECK: memref.load
