// RUN: dfx opt --hoist-loop-allocations %s
// Must change and still verify: the guard depends on %i, so the guarded size is no affine symbol.

func.func @triangle(%x: f32, %n: index, %len: index) {
  %c0 = arith.constant 0 : index
  affine.for %i = 0 to %n {
    affine.for %j = 0 to affine_map<(d) -> (d)>(%i) {
      %buf = memref.alloc(%len) : memref<?xf32>
      %size = memref.dim %buf, %c0 : memref<?xf32>
      affine.for %k = 0 to affine_map<(d) -> (d)>(%j) {
        %copy = memref.alloc(%size, %len) : memref<?x?xf32>
        %again = memref.dim %copy, %c0 : memref<?x?xf32>
        affine.for %l = 0 to %again {
          affine.store %x, %copy[%l, 0] : memref<?x?xf32>
        }
        memref.dealloc %copy : memref<?x?xf32>
      }
      memref.dealloc %buf : memref<?xf32>
    }
  }
  return
}

// CHECK: @triangle({{.*}}, %[[LEN:[^:]+]]: index)
// CHECK: affine.for
// CHECK: arith.select
// CHECK-NEXT: memref.alloc(
// CHECK-NEXT: affine.for
// CHECK: memref.alloc(
// CHECK-NEXT: affine.for
// CHECK: affine.for %{{.*}} = 0 to %[[LEN]]
