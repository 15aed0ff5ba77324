func.func private @leaf() {
  %row = memref.alloca() : memref<64xf32>
  return
}
func.func private @middle() {
  %pair = memref.alloca() : memref<2xf64>
  call @leaf() : () -> ()
  return
}
func.func @main() {
  %flag = memref.alloca() : memref<i32>
  call @leaf() : () -> ()
  call @middle() : () -> ()
  return
}
func.func @recursive() {
  %cell = memref.alloca() : memref<i8>
  call @recursive() : () -> ()
  return
}
func.func @dynamic(%n: index) {
  %cells = memref.alloca(%n) : memref<?xi8>
  return
}
