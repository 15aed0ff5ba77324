// RUN: dfx opt --hoist-enzyme-regions %s
// Must change: the buffer never holds active data, so all its life moves out.

func.func @inactive_scratch_buffer(%x: f32, %dx: f32, %k: f32) -> f32 {
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    %cell = memref.alloc() : memref<f32>
    memref.store %k, %cell[] : memref<f32>
    %v = memref.load %cell[] : memref<f32>
    memref.dealloc %cell : memref<f32>
    %r = arith.mulf %a, %v : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK-LABEL: func.func @inactive_scratch_buffer(
// CHECK: memref.alloc
// CHECK: memref.store
// CHECK: memref.load
// CHECK: memref.dealloc
// CHECK: enzyme.fwddiff_region
