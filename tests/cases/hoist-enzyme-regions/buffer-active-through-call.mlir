// RUN: dfx opt --hoist-enzyme-regions %s
// Must stay: the first call makes a buffer, and the second puts active data in it.

func.func private @make() -> memref<f32> {
  %new = memref.alloc() : memref<f32>
  return %new : memref<f32>
}

func.func private @put(%value: f32, %cell: memref<f32>) {
  memref.store %value, %cell[] : memref<f32>
  return
}

func.func @buffer_active_through_call(%x: f32, %dx: f32) -> f32 {
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    %cell = func.call @make() : () -> memref<f32>
    func.call @put(%a, %cell) : (f32, memref<f32>) -> ()
    %v = memref.load %cell[] : memref<f32>
    %r = arith.mulf %a, %v : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK-LABEL: func.func @buffer_active_through_call(
// CHECK-NOT: call @make
// CHECK: enzyme.fwddiff_region
// CHECK: call @make
