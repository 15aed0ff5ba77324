func.func @read(%done: i1) -> f32 {
  %buffer = memref.alloc() : memref<f32>
  scf.if %done {
    memref.dealloc %buffer : memref<f32>
  }
  %x = memref.load %buffer[] : memref<f32>
  return %x : f32
}
func.func @choose(%fresh: i1, %given: memref<f32>) -> f32 {
  %buffer, %owned = scf.if %fresh -> (memref<f32>, i1) {
    %new = memref.alloc() : memref<f32>
    %true = arith.constant true
    scf.yield %new, %true : memref<f32>, i1
  } else {
    %false = arith.constant false
    scf.yield %given, %false : memref<f32>, i1
  }
  %x = memref.load %buffer[] : memref<f32>
  scf.if %owned {
    memref.dealloc %buffer : memref<f32>
  }
  return %x : f32
}
