// RUN: dfx opt --hoist-enzyme-regions %s
// %cell may be the shadow %dp. A load of the primal only reads that in forward mode, so there the load of %cell
// must move; in reverse mode it counts as a write. The other attributes are kept.

func.func @forward(%p: memref<f32>, %dp: memref<f32>, %cell: memref<f32>) -> f32 {
  %slope = enzyme.fwddiff_region(%p, %dp) {
  ^bb0(%m: memref<f32>):
    %t = memref.load %m[] : memref<f32>
    %v = memref.load %cell[] : memref<f32>
    %r = arith.mulf %t, %v : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], fn = "energy", ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (memref<f32>, memref<f32>) -> f32
  return %slope : f32
}

func.func @reverse(%seed: f32, %p: memref<f32>, %dp: memref<f32>, %cell: memref<f32>) {
  enzyme.autodiff_region(%p, %dp, %seed) {
  ^bb0(%m: memref<f32>):
    %t = memref.load %m[] : memref<f32>
    %v = memref.load %cell[] : memref<f32>
    %r = arith.mulf %t, %v : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_activenoneed>]}> : (memref<f32>, memref<f32>, f32) -> ()
  return
}

// CHECK-LABEL: func.func @forward(
// CHECK: memref.load
// CHECK: enzyme.fwddiff_region
// CHECK: memref.load
// CHECK-NOT: memref.load
// CHECK: fn = "energy"
// CHECK-LABEL: func.func @reverse(
// CHECK-NOT: memref.load
// CHECK: enzyme.autodiff_region
