// RUN: dfx opt --refine-usage %s
// Must change: whichever arm runs, its buffer is returned to the caller, so the switch result is
// external.

util.func public @index_switch(%mode: index, %len: index, %lo: i32, %hi: i32) -> !stream.resource<*> {
  %pick = scf.index_switch %mode -> !stream.resource<*>
  case 3 {
    %a = stream.async.splat %lo : i32 -> !stream.resource<*>{%len}
    scf.yield %a : !stream.resource<*>
  }
  default {
    %b = stream.async.splat %hi : i32 -> !stream.resource<*>{%len}
    scf.yield %b : !stream.resource<*>
  }
  util.return %pick : !stream.resource<*>
}

// CHECK-NOT: !stream.resource<*>
// CHECK: @index_switch({{.*}}) -> !stream.resource<external>
// CHECK-NOT: !stream.resource<*>
// CHECK: util.return {{.*}} : !stream.resource<external>
// CHECK-NOT: !stream.resource<*>
