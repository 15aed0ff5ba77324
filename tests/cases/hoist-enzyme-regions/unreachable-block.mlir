// RUN: dfx opt --hoist-enzyme-regions %s
// A block that never runs neither gives up an op nor holds one back.

func.func @unreachable_block(%x: f32, %dx: f32, %cell: memref<f32>, %k: f32) -> f32 {
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    cf.br ^live
  ^dead:
    %s = math.sin %k : f32
    memref.store %a, %cell[] : memref<f32>
    cf.br ^live
  ^live:
    %v = memref.load %cell[] : memref<f32>
    %r = arith.mulf %a, %v : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK-LABEL: func.func @unreachable_block(
// CHECK-NOT: math.sin
// CHECK: memref.load
// CHECK-NOT: math.sin
// CHECK: enzyme.fwddiff_region
// CHECK: math.sin
