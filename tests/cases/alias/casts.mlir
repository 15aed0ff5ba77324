// A cast changes only the static type, so it names exactly the memory of its source and no other.
// Seeing through casts is required.

func.func @casts() {
  %a = memref.alloc() : memref<8xf32>
  %b = memref.alloc() : memref<8xf32>
  %dynamic = memref.cast %a : memref<8xf32> to memref<?xf32>
  %unranked = memref.cast %dynamic : memref<?xf32> to memref<*xf32>
  %grid = memref.expand_shape %a [[0, 1]] output_shape [2, 4] : memref<8xf32> into memref<2x4xf32>
  return
}

// The first answer on each line is the most precise.
// ALIAS: @casts %a %dynamic must
// ALIAS: @casts %a %unranked must
// ALIAS: @casts %b %unranked no
// ALIAS: @casts %a %grid must|may
// ALIAS: @casts %b %grid no|may
