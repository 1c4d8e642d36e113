title: randint draws other numbers from the same seed where its range is 2**28 or more
source: https://github.com/pytorch/pytorch/pull/143787
tags: [random]
changed_in: "2.7"
instead: >-
  For a range that is a power of two up to 2**31, torch.empty(shape, dtype=torch.int32).random_() % high
  gives the old numbers on the CPU. For other ranges they were biased.
needs_group: false
error: {exception: AssertionError, message: randint drew other numbers, wrong_result: true}
difference: {call: [randint, randint_like], kind: random}
affects:
  - {torch: "2.7.1..2.14.1", backends: [gloo], world_size: 2}
unaffected:
  - {torch: "2.1.2..2.6.0", backends: [gloo], world_size: 2}
variants:
  from-int32:
    role: workaround
    args: [--from-int32]
    affects: []
    unaffected:
      - {torch: "2.1.2..2.14.1", backends: [gloo], world_size: 2}
