title: all_gather into leaf tensors that require grad raises an in-place error
source: https://gist.github.com/3outeille/5154ab004c76c11f379c9c337b3e49ef
notes: The error of leaf-broadcast, reached on CPU through another collective.
tags: [founding, collectives]
error:
  exception: RuntimeError
  pattern: a leaf Variable that requires grad (is being|has been) used in an in-place operation
affects:
  - {torch: ">=1.4.0,<=2.16.0", backends: [gloo]}
