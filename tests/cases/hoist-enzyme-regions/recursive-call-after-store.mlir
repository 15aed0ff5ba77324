// RUN: dfx opt --hoist-enzyme-regions %s
// Must stay: the callee touches no memory, but it may never return.

func.func private @again(%k: f32) -> f32 {
  %r = func.call @again(%k) : (f32) -> f32
  return %r : f32
}

func.func @recursive_call_after_store(%x: f32, %dx: f32, %cell: memref<f32>, %k: f32) -> f32 {
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    memref.store %a, %cell[] : memref<f32>
    %v = func.call @again(%k) : (f32) -> f32
    %r = arith.mulf %a, %v : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK-LABEL: func.func @recursive_call_after_store(
// CHECK-NOT: call @again
// CHECK: enzyme.fwddiff_region
// CHECK: call @again
