// RUN: dfx memory %s --compiler=dfx --max-copied=64 --max-peak=128
// IREE reads the offset inside the kernel, so the kernel that sets the block aside needs that binding too.

func.func @main(%x: tensor<64x64xi32> {iree.abi.output = 0 : index}, %at: tensor<i32>) -> tensor<64x64xi32> {
  %number = tensor.extract %at[] : tensor<i32>
  %i = arith.index_cast %number : i32 to index
  %block = tensor.extract_slice %x[%i, %i] [4, 4] [1, 1] : tensor<64x64xi32> to tensor<4x4xi32>
  %y = tensor.insert_slice %block into %x[1, 2] [4, 4] [1, 1] : tensor<4x4xi32> into tensor<64x64xi32>
  return %y : tensor<64x64xi32>
}
