// A call result is not fresh memory: @second hands back its second argument at each call, and a
// callee with no body may hand back what it was given.

func.func private @second(%u: memref<8xf32>, %w: memref<8xf32>) -> memref<8xf32> {
  return %w : memref<8xf32>
}
func.func private @opaque(memref<8xf32>) -> memref<8xf32>
func.func @caller() {
  %a = memref.alloc() : memref<8xf32>
  %b = memref.alloc() : memref<8xf32>
  %r = func.call @second(%a, %b) : (memref<8xf32>, memref<8xf32>) -> memref<8xf32>
  %s = func.call @second(%b, %a) : (memref<8xf32>, memref<8xf32>) -> memref<8xf32>
  %t = func.call @opaque(%a) : (memref<8xf32>) -> memref<8xf32>
  return
}

// The first answer on each line is the most precise.
// ALIAS: @caller %r %b must|may
// ALIAS: @caller %r %a no|may
// ALIAS: @caller %r %s no|may
// ALIAS: @caller %t %a may
