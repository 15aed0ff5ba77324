// RUN: dfx opt --hoist-enzyme-regions %s
// Must stay: the inner region's reverse sweep adds to %cell. That its own load of %w has left changes
// nothing.

func.func @shadow_read_after_inner_sweep(%x: f32, %dx: f32, %k: f32) -> f32 {
  %p = memref.alloc() : memref<f32>
  %cell = memref.alloc() : memref<f32>
  %w = memref.alloc() : memref<f32>
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    enzyme.autodiff_region(%p, %cell, %a) {
    ^bb0(%m: memref<f32>):
      %u = memref.load %w[] : memref<f32>
      %t = memref.load %m[] : memref<f32>
      %e = arith.mulf %t, %u : f32
      enzyme.yield %e : f32
    } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_activenoneed>]}> : (memref<f32>, memref<f32>, f32) -> ()
    %v = memref.load %cell[] : memref<f32>
    %r = arith.mulf %a, %v : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK-LABEL: func.func @shadow_read_after_inner_sweep(
// CHECK: memref.load
// CHECK-NOT: memref.load
// CHECK: enzyme.fwddiff_region
// CHECK: enzyme.autodiff_region
// CHECK: enzyme.yield
// CHECK: memref.load
