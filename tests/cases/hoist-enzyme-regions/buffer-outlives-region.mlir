// RUN: dfx opt --hoist-enzyme-regions %s
// Must stay: the store also hands the buffer's shadow to the caller, through the shadow of %m.

func.func @buffer_outlives_region(%x: f32, %dx: f32, %p: memref<memref<f32>>, %dp: memref<memref<f32>>) -> f32 {
  %grad = enzyme.fwddiff_region(%x, %dx, %p, %dp) {
  ^bb0(%a: f32, %m: memref<memref<f32>>):
    %own = memref.alloc() : memref<f32>
    memref.store %own, %m[] : memref<memref<f32>>
    enzyme.yield %a : f32
  } <{activity = [#enzyme.activity<enzyme_dup>, #enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32, memref<memref<f32>>, memref<memref<f32>>) -> f32
  return %grad : f32
}

// CHECK-LABEL: func.func @buffer_outlives_region(
// CHECK-NOT: memref.alloc
// CHECK: enzyme.fwddiff_region
// CHECK: memref.alloc
