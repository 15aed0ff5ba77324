// An unknown caller may pass one buffer twice. It cannot pass memory that the function allocates
// itself, and that answer is required.

func.func @entry(%u: memref<8xf32>, %w: memref<8xf32>) {
  %heap = memref.alloc() : memref<8xf32>
  %stack = memref.alloca() : memref<8xf32>
  return
}

// The first answer on each line is the most precise.
// ALIAS: @entry %u %w may
// ALIAS: @entry %u %heap no
// ALIAS: @entry %w %stack no
