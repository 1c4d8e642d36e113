title: Broadcasting a CUDA leaf tensor that requires grad raises on gloo, but not on NCCL
source: https://gist.github.com/3outeille/5154ab004c76c11f379c9c337b3e49ef
notes: >-
  The report blames pipegoose. Its ParallelContext.from_torch defaults to gloo, and others meet the
  same error with gloo and CUDA tensors, so the backend is the explanation.
tags: [founding, collectives, cuda]
brings: {backends: [gloo-cuda]}
error:
  exception: RuntimeError
  pattern: a leaf Variable that requires grad (is being|has been) used in an in-place operation
affects:
  - {torch: "==2.11.0", backends: [gloo-cuda], world_size: "<=2"}
  - {backends: [gloo-cuda], evidence: reported}
unaffected:
  - {torch: "==2.11.0", backends: [nccl], world_size: "<=2"}
  - {backends: [nccl], evidence: reported}
  - {torch: ">=1.4.0,<=2.16.0", backends: [gloo]}
variants:
  pipegoose:
    args: [--pipegoose]
    requires:
      torch: ">=2.0"
      backends: [gloo, gloo-cuda]
      packages: [{spec: pipegoose==0.2.0, no_deps: true}]
    unaffected:
      - {torch: ">=2.1.2,<=2.16.0", backends: [gloo]}
  detach:
    role: workaround
    instead: Broadcast parameter.detach(), which shares its memory.
    args: [--detach]
    affects: []
