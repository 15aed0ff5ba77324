// The op promises that its results share no memory.

func.func @kernel(%in: memref<8xf32>, %out: memref<8xf32>) {
  %source, %target = memref.distinct_objects %in, %out : memref<8xf32>, memref<8xf32>
  return
}

// The first answer on each line is the most precise.
// ALIAS: @kernel %source %target no|may
// ALIAS: @kernel %source %in must|may
