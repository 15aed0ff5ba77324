// RUN: dfx opt --refine-usage %s
// Must change: any of the 41 splats can be the returned buffer, so all are external, however long
// the chain.

util.func public @select_chain(%len: index, %bits: i32, %p: i1, %q: i1) -> !stream.resource<*> {
  %v0 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %s1 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v1 = arith.select %p, %v0, %s1 : !stream.resource<*>
  %s2 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v2 = arith.select %q, %v1, %s2 : !stream.resource<*>
  %s3 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v3 = arith.select %p, %v2, %s3 : !stream.resource<*>
  %s4 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v4 = arith.select %q, %v3, %s4 : !stream.resource<*>
  %s5 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v5 = arith.select %p, %v4, %s5 : !stream.resource<*>
  %s6 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v6 = arith.select %q, %v5, %s6 : !stream.resource<*>
  %s7 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v7 = arith.select %p, %v6, %s7 : !stream.resource<*>
  %s8 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v8 = arith.select %q, %v7, %s8 : !stream.resource<*>
  %s9 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v9 = arith.select %p, %v8, %s9 : !stream.resource<*>
  %s10 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v10 = arith.select %q, %v9, %s10 : !stream.resource<*>
  %s11 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v11 = arith.select %p, %v10, %s11 : !stream.resource<*>
  %s12 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v12 = arith.select %q, %v11, %s12 : !stream.resource<*>
  %s13 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v13 = arith.select %p, %v12, %s13 : !stream.resource<*>
  %s14 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v14 = arith.select %q, %v13, %s14 : !stream.resource<*>
  %s15 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v15 = arith.select %p, %v14, %s15 : !stream.resource<*>
  %s16 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v16 = arith.select %q, %v15, %s16 : !stream.resource<*>
  %s17 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v17 = arith.select %p, %v16, %s17 : !stream.resource<*>
  %s18 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v18 = arith.select %q, %v17, %s18 : !stream.resource<*>
  %s19 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v19 = arith.select %p, %v18, %s19 : !stream.resource<*>
  %s20 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v20 = arith.select %q, %v19, %s20 : !stream.resource<*>
  %s21 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v21 = arith.select %p, %v20, %s21 : !stream.resource<*>
  %s22 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v22 = arith.select %q, %v21, %s22 : !stream.resource<*>
  %s23 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v23 = arith.select %p, %v22, %s23 : !stream.resource<*>
  %s24 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v24 = arith.select %q, %v23, %s24 : !stream.resource<*>
  %s25 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v25 = arith.select %p, %v24, %s25 : !stream.resource<*>
  %s26 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v26 = arith.select %q, %v25, %s26 : !stream.resource<*>
  %s27 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v27 = arith.select %p, %v26, %s27 : !stream.resource<*>
  %s28 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v28 = arith.select %q, %v27, %s28 : !stream.resource<*>
  %s29 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v29 = arith.select %p, %v28, %s29 : !stream.resource<*>
  %s30 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v30 = arith.select %q, %v29, %s30 : !stream.resource<*>
  %s31 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v31 = arith.select %p, %v30, %s31 : !stream.resource<*>
  %s32 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v32 = arith.select %q, %v31, %s32 : !stream.resource<*>
  %s33 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v33 = arith.select %p, %v32, %s33 : !stream.resource<*>
  %s34 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v34 = arith.select %q, %v33, %s34 : !stream.resource<*>
  %s35 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v35 = arith.select %p, %v34, %s35 : !stream.resource<*>
  %s36 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v36 = arith.select %q, %v35, %s36 : !stream.resource<*>
  %s37 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v37 = arith.select %p, %v36, %s37 : !stream.resource<*>
  %s38 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v38 = arith.select %q, %v37, %s38 : !stream.resource<*>
  %s39 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v39 = arith.select %p, %v38, %s39 : !stream.resource<*>
  %s40 = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %v40 = arith.select %q, %v39, %s40 : !stream.resource<*>
  util.return %v40 : !stream.resource<*>
}

// CHECK-NOT: !stream.resource<*>
// CHECK: @select_chain({{.*}}) -> !stream.resource<external>
// CHECK-NOT: !stream.resource<*>
// CHECK-NOT: !stream.resource<transient>
// CHECK: util.return {{.*}} : !stream.resource<external>
// CHECK-NOT: !stream.resource<*>
