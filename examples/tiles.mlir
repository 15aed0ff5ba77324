func.func private @clear(%target: memref<8xf32>, %zero: f32) -> memref<8xf32> {
  linalg.fill ins(%zero : f32) outs(%target : memref<8xf32>)
  return %target : memref<8xf32>
}
func.func @main(%input: memref<8xf32>, %x: f32, %dx: f32, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %buffer = memref.alloc() : memref<8xf32>
  %cleared = func.call @clear(%buffer, %x) : (memref<8xf32>, f32) -> memref<8xf32>
  %even = memref.subview %buffer[0] [4] [2] : memref<8xf32> to memref<4xf32, strided<[2]>>
  %odd = memref.subview %cleared[1] [4] [2] : memref<8xf32> to memref<4xf32, strided<[2], offset: 1>>
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%previous = %input) -> memref<8xf32> {
    %next = memref.alloc() : memref<8xf32>
    memref.copy %previous, %next : memref<8xf32> to memref<8xf32>
    scf.yield %next : memref<8xf32>
  }
  %slope = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    %weight = memref.load %input[%c0] : memref<8xf32>
    %product = arith.mulf %a, %weight : f32
    enzyme.yield %product : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return
}
