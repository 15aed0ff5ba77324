// A buffer that is stored in memory and loaded back is still that buffer, although no view
// operation links the two values.

func.func @reload(%p: i1) {
  %a = memref.alloc() : memref<8xf32>
  %b = memref.alloc() : memref<8xf32>
  %box = memref.alloca() : memref<memref<8xf32>>
  memref.store %a, %box[] : memref<memref<8xf32>>
  %back = memref.load %box[] : memref<memref<8xf32>>
  scf.if %p {
    memref.store %b, %box[] : memref<memref<8xf32>>
  }
  %later = memref.load %box[] : memref<memref<8xf32>>
  return
}

// The first answer on each line is the most precise.
// ALIAS: @reload %back %a must|may
// ALIAS: @reload %back %b no|may
// ALIAS: @reload %later %a may
// ALIAS: @reload %later %b may
