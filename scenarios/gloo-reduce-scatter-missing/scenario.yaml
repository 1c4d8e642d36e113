title: gloo has no reduce_scatter_tensor
source: https://gist.github.com/garrett361/2608c8e26e4ed49cc6660cc75b275f2b
tags: [founding, collectives]
requires:
  torch: ">=1.13"
error:
  exception: RuntimeError
  message: does not support _reduce_scatter_base
affects:
  - {torch: ">=1.13.1,<=2.1.2", backends: [gloo]}
unaffected:
  - {torch: ">=2.3.1,<=2.16.0", backends: [gloo]}
