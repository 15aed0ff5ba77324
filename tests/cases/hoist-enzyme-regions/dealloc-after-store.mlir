// RUN: dfx opt --hoist-enzyme-regions %s
// Must stay: freeing the buffer ahead of the region would turn the store of the active value into a
// use after free.

func.func @dealloc_after_store(%x: f32, %dx: f32, %log: memref<8xf32>, %at: index) -> f32 {
  %grad = enzyme.autodiff_region(%x, %dx) {
  ^bb0(%a: f32):
    %e = math.exp %a : f32
    memref.store %e, %log[%at] : memref<8xf32>
    memref.dealloc %log : memref<8xf32>
    enzyme.yield %e : f32
  } <{activity = [#enzyme.activity<enzyme_active>], ret_activity = [#enzyme.activity<enzyme_activenoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK-NOT: memref.dealloc
// CHECK: enzyme.autodiff_region
// CHECK-NOT: memref.dealloc
// CHECK: memref.store
// CHECK: memref.dealloc
