title: gloo gains reduce_scatter_tensor
params: {dtype: [float32, int64]}
args: ["{dtype}"]
error: {exception: RuntimeError, message: does not support}
affects: [{torch: 2.1.2}]
unaffected: [{torch: 2.7.1}]
variants:
  all-reduce: {role: workaround, args: ["{dtype}", by-hand], affects: []}
