// RUN: dfx opt --hoist-enzyme-regions %s
// Must stay: the copy brings the contents of a duplicated argument into the buffer.

func.func @buffer_active_through_copy(%x: f32, %dx: f32, %p: memref<f32>, %dp: memref<f32>) -> f32 {
  %grad = enzyme.fwddiff_region(%x, %dx, %p, %dp) {
  ^bb0(%a: f32, %m: memref<f32>):
    %cell = memref.alloc() : memref<f32>
    memref.copy %m, %cell : memref<f32> to memref<f32>
    %v = memref.load %cell[] : memref<f32>
    %r = arith.mulf %a, %v : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>, #enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32, memref<f32>, memref<f32>) -> f32
  return %grad : f32
}

// CHECK-LABEL: func.func @buffer_active_through_copy(
// CHECK-NOT: memref.alloc
// CHECK: enzyme.fwddiff_region
// CHECK: memref.alloc
