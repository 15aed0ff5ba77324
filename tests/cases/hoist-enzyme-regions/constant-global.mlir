// RUN: dfx opt --hoist-enzyme-regions %s
// The argument may be either global, but no store can change the constant one, so its load leaves.

memref.global constant @fixed : memref<f32> = dense<2.0>
memref.global @state : memref<f32> = dense<2.0>

func.func @constant_global(%x: f32, %dx: f32, %cell: memref<f32>) -> f32 {
  %fixed = memref.get_global @fixed : memref<f32>
  %state = memref.get_global @state : memref<f32>
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    memref.store %a, %cell[] : memref<f32>
    %v = memref.load %fixed[] : memref<f32>
    %w = memref.load %state[] : memref<f32>
    %r = arith.mulf %a, %v : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK-LABEL: func.func @constant_global(
// CHECK: memref.load
// CHECK-NOT: memref.load
// CHECK: enzyme.fwddiff_region
// CHECK: memref.store
// CHECK: memref.load
