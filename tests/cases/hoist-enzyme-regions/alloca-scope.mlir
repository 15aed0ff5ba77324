// RUN: dfx opt --hoist-enzyme-regions %s
// Must stay: the region is the scope that releases a stack slot, so the alloca may not leave it
// even when it holds only inactive data.

func.func @alloca_scope(%x: f32, %dx: f32, %k: f32) -> f32 {
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    %slot = memref.alloca() : memref<f32>
    memref.store %k, %slot[] : memref<f32>
    %v = memref.load %slot[] : memref<f32>
    %r = arith.mulf %a, %v : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK-NOT: memref.alloca
// CHECK: enzyme.fwddiff_region
// CHECK: memref.alloca
