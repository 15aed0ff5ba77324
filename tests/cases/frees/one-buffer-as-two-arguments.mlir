// RUN: dfx query %s use-after-free | filecheck %s
// `bufferization.dealloc` frees a buffer once, however often it is listed.

!m = memref<4xf32>
func.func private @release(%p: !m, %q: !m) {
  %t = arith.constant true
  bufferization.dealloc (%p, %q : !m, !m) if (%t, %t)
  return
}
func.func @correct() {
  %m = memref.alloc() : !m
  func.call @release(%m, %m) : (!m, !m) -> ()
  return
}
func.func private @free_then_read(%p: !m, %q: !m, %i: index) -> f32 {
  memref.dealloc %p : !m
  %v = memref.load %q[%i] : !m
  return %v : f32
}
func.func @buggy(%i: index) -> f32 {
  %m = memref.alloc() : !m
  %v = func.call @free_then_read(%m, %m, %i) : (!m, !m, index) -> f32
  return %v : f32
}

// CHECK-NOT: @correct
// CHECK: @buggy %m
// CHECK-NOT: @correct
