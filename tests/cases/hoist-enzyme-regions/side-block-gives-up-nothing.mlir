// RUN: dfx opt --hoist-enzyme-regions %s
// The sine runs on one path only and stays. The block after the join runs on all, and its load passes a side
// block that writes nothing.

func.func @side_block_gives_up_nothing(%x: f32, %dx: f32, %cell: memref<f32>, %flag: i1, %k: f32) -> f32 {
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    cf.cond_br %flag, ^side, ^join(%a : f32)
  ^side:
    %s = math.sin %k : f32
    cf.br ^join(%s : f32)
  ^join(%j: f32):
    %v = memref.load %cell[] : memref<f32>
    %r = arith.mulf %j, %v : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK-LABEL: func.func @side_block_gives_up_nothing(
// CHECK-NOT: math.sin
// CHECK: memref.load
// CHECK-NOT: math.sin
// CHECK: enzyme.fwddiff_region
// CHECK: math.sin
