// RUN: dfx opt %s | filecheck %s
// Every module imported from LLVM has a data layout. It reads with no flag, whatever the comments say.

module attributes {dlti.dl_spec = #dlti.dl_spec<i32 = dense<32> : vector<2xi64>>} {
  llvm.func @f() { llvm.return }
}

// CHECK: dlti.dl_spec
