# The paper's method, scheduled for one node: two steps play at once, so a curation may be one step off policy.
# It is `reasoning`, laid out as `alfworld_fast` is. Write its groups first.
# Purpose: Reproduce the paper | The same method on one node | 8 GPUs | ~67 h
defaults: [reasoning, _self_]
executor:
  concurrency: 192  # every rollout of two steps has a request in flight
train:
  overlap: true
  steps_ahead: 2
  save_every: 5  # a stop or a preemption saves too
  test: false
  validation_streams: 32  # as many tasks as the paper's recipe has, in streams no longer than a rollout
  validation_tasks: 10
verl:
  gpus_per_node: 4
launch:
  servers:
    executor: {replicas: 3}
