// RUN: dfx opt --hoist-enzyme-regions %s
// The buffer needs no shadow in the inner region and leaves it, but needs one in the outer region.

func.func @nest_buffer_active_outside(%x: f32, %dx: f32) -> f32 {
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    %w = enzyme.fwddiff_region(%x, %dx) {
    ^bb0(%b: f32):
      %cell = memref.alloc() : memref<f32>
      memref.store %a, %cell[] : memref<f32>
      %v = memref.load %cell[] : memref<f32>
      %r = arith.mulf %b, %v : f32
      enzyme.yield %r : f32
    } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
    enzyme.yield %w : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK-LABEL: func.func @nest_buffer_active_outside(
// CHECK-NOT: memref.alloc
// CHECK: enzyme.fwddiff_region
// CHECK: memref.alloc
// CHECK: memref.store
// CHECK: memref.load
// CHECK: enzyme.fwddiff_region
