// RUN: dfx opt --hoist-enzyme-regions %s
// Must change: the store is listed before the load, but runs after it. The sine and the cosine leave in the
// order in which they run.

func.func @store_listed_first_runs_later(%x: f32, %dx: f32, %cell: memref<f32>) -> f32 {
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    cf.br ^first
  ^second:
    %w = math.cos %s : f32
    memref.store %a, %cell[] : memref<f32>
    %r = arith.mulf %a, %w : f32
    enzyme.yield %r : f32
  ^first:
    %v = memref.load %cell[] : memref<f32>
    %s = math.sin %v : f32
    cf.br ^second
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK-LABEL: func.func @store_listed_first_runs_later(
// CHECK: memref.load
// CHECK: math.sin
// CHECK: math.cos
// CHECK: enzyme.fwddiff_region
// CHECK: memref.store
