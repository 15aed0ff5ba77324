// RUN: dfx opt --hoist-enzyme-regions %s
// Must stay: the same program as blocks-listed-out-of-order, with the blocks listed as they run.

func.func @blocks_listed_in_order(%x: f32, %dx: f32, %cell: memref<f32>) -> f32 {
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    cf.br ^first
  ^first:
    memref.store %a, %cell[] : memref<f32>
    cf.br ^second
  ^second:
    %v = memref.load %cell[] : memref<f32>
    %r = arith.mulf %a, %v : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK-NOT: memref.load
// CHECK: enzyme.fwddiff_region
// CHECK: memref.load
