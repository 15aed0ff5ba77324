// Arguments, globals, and pointers that come back from out of sight.

memref.global "private" @one : memref<8xf32>
memref.global "private" @two : memref<8xf32>

func.func private @always_apart(%u: memref<8xf32>, %w: memref<8xf32>) {
  %one = memref.get_global @one : memref<8xf32>
  return
}
func.func private @once_together(%u: memref<8xf32>, %w: memref<8xf32>) {
  return
}
func.func private @never_called(%u: memref<8xf32>, %w: memref<8xf32>) {
  return
}
func.func private @address_taken(%u: memref<8xf32>, %w: memref<8xf32>) {
  return
}
func.func @entry(%given: memref<8xf32>) {
  %one = memref.get_global @one : memref<8xf32>
  %again = memref.get_global @one : memref<8xf32>
  %two = memref.get_global @two : memref<8xf32>
  %local = memref.alloc() : memref<8xf32>
  func.call @always_apart(%given, %local) : (memref<8xf32>, memref<8xf32>) -> ()
  func.call @once_together(%given, %one) : (memref<8xf32>, memref<8xf32>) -> ()
  func.call @address_taken(%given, %local) : (memref<8xf32>, memref<8xf32>) -> ()
  %f = func.constant @address_taken : (memref<8xf32>, memref<8xf32>) -> ()
  %grown = memref.realloc %local : memref<8xf32> to memref<16xf32>
  return
}
// ALIAS: @entry %one %again must
// ALIAS: @entry %one %two no
// ALIAS: @entry %one %given may
// ALIAS: @entry %grown %local may
// ALIAS: @entry %grown %given no
// ALIAS: @always_apart %u %w no
// ALIAS: @always_apart %u %one may
// ALIAS: @always_apart %w %one no
// ALIAS: @once_together %u %w may
// ALIAS: @never_called %u %w may
// ALIAS: @address_taken %u %w may

llvm.func internal @same(%p: !llvm.ptr) -> !llvm.ptr {
  llvm.return %p : !llvm.ptr
}
llvm.func weak @replaceable(%p: !llvm.ptr) -> !llvm.ptr {
  llvm.return %p : !llvm.ptr
}
func.func @numbers(%n: i64) {
  %seen = memref.alloc() : memref<8xf32>
  %hidden = memref.alloc() : memref<8xf32>
  %address = memref.extract_aligned_pointer_as_index %seen : memref<8xf32> -> index
  %forged = llvm.inttoptr %n : i64 to !llvm.ptr
  %p = "enzymexla.memref2pointer"(%hidden) : (memref<8xf32>) -> !llvm.ptr
  %q = llvm.call @same(%p) : (!llvm.ptr) -> !llvm.ptr
  %past = llvm.getelementptr %q[4] : (!llvm.ptr) -> !llvm.ptr, f32
  %low = "enzymexla.pointer2memref"(%p) : (!llvm.ptr) -> memref<4xf32>
  %high = "enzymexla.pointer2memref"(%past) : (!llvm.ptr) -> memref<4xf32>
  %other = llvm.call @replaceable(%forged) : (!llvm.ptr) -> !llvm.ptr
  return
}
// ALIAS: @numbers %forged %seen may
// ALIAS: @numbers %forged %hidden no
// ALIAS: @numbers %p %q must
// ALIAS: @numbers %p %past may
// ALIAS: @numbers %low %high no
// ALIAS: @numbers %other %forged may

func.func @overwritten_cell(%a: memref<8xf32>, %b: memref<8xf32>, %i: index, %j: index) {
  %cells = memref.alloca() : memref<2xmemref<8xf32>>
  memref.store %a, %cells[%i] : memref<2xmemref<8xf32>>
  memref.store %b, %cells[%j] : memref<2xmemref<8xf32>>
  %at_i = memref.load %cells[%i] : memref<2xmemref<8xf32>>
  %at_j = memref.load %cells[%j] : memref<2xmemref<8xf32>>
  return
}
// ALIAS: @overwritten_cell %at_i %a may
// ALIAS: @overwritten_cell %at_j %b must
