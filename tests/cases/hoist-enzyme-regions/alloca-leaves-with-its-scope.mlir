// RUN: dfx opt --hoist-enzyme-regions %s
// The alloca_scope releases its own slot and leaves whole. The scf.if is no scope, so its slot belongs to the
// region.

func.func @alloca_leaves_with_its_scope(%x: f32, %dx: f32, %k: f32, %flag: i1) -> f32 {
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    %v = memref.alloca_scope -> f32 {
      %cell = memref.alloca() : memref<f32>
      memref.store %k, %cell[] : memref<f32>
      %t = memref.load %cell[] : memref<f32>
      memref.alloca_scope.return %t : f32
    }
    scf.if %flag {
      %slot = memref.alloca() : memref<f32>
    }
    %r = arith.mulf %a, %v : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK-LABEL: func.func @alloca_leaves_with_its_scope(
// CHECK: memref.alloca_scope
// CHECK-NOT: scf.if
// CHECK: enzyme.fwddiff_region
// CHECK: scf.if
