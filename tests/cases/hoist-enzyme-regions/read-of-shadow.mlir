// RUN: dfx opt --hoist-enzyme-regions %s
// Must stay: differentiating the store through %m also writes its shadow %dm, which the load reads.

func.func @read_of_shadow(%x: f32, %dx: f32) -> f32 {
  %buffer = memref.alloca() : memref<f32>
  %dm = memref.alloca() : memref<f32>
  %grad = enzyme.fwddiff_region(%x, %dx, %buffer, %dm) {
  ^bb0(%a: f32, %m: memref<f32>):
    memref.store %a, %m[] : memref<f32>
    %tangent = memref.load %dm[] : memref<f32>
    %r = arith.mulf %a, %tangent : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>, #enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32, memref<f32>, memref<f32>) -> f32
  return %grad : f32
}

// CHECK-NOT: memref.load
// CHECK: enzyme.fwddiff_region
// CHECK: memref.store
// CHECK: memref.load
