// RUN: dfx opt --hoist-enzyme-regions %s
// The callee only reads its argument. The first call passes nothing that conflicts and leaves; the second
// reads what the store wrote.

func.func private @get(%cell: memref<f32>) -> f32 {
  %v = memref.load %cell[] : memref<f32>
  return %v : f32
}

func.func @call_moves_by_its_summary(%x: f32, %dx: f32, %cell: memref<f32>) -> f32 {
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    %v = func.call @get(%cell) : (memref<f32>) -> f32
    memref.store %a, %cell[] : memref<f32>
    %w = func.call @get(%cell) : (memref<f32>) -> f32
    %r = arith.mulf %a, %v : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK-LABEL: func.func @call_moves_by_its_summary(
// CHECK: call @get
// CHECK-NOT: call @get
// CHECK: enzyme.fwddiff_region
// CHECK: memref.store
// CHECK: call @get
