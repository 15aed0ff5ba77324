// RUN: dfx opt --hoist-enzyme-regions %s
// Must stay: the store has only inactive operands, but a load that cannot move reads the old
// contents first.

func.func @store_after_load(%x: f32, %dx: f32, %table: memref<16xf32>, %at: index, %k: f32) -> f32 {
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    %n = arith.fptoui %a : f32 to i4
    %i = arith.index_castui %n : i4 to index
    %v = memref.load %table[%i] : memref<16xf32>
    memref.store %k, %table[%at] : memref<16xf32>
    %r = arith.mulf %a, %v : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK-NOT: memref.store
// CHECK: memref.load
// CHECK: memref.store
