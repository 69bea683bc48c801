# The paper's reasoning experiment, laid out as `alfworld_fast` is. Write its groups first.
defaults: [reasoning, _self_]
executor:
  concurrency: 96  # every rollout has a request in flight
rewards:
  compression_over: budget  # the paper's form pays for padding a skill
train:
  overlap: true
  test: false
  credit: step
  common_seeds: true
  share_episodes: true
  validation_streams: 32  # as many tasks as the paper's recipe has, in streams no longer than a rollout
  validation_tasks: 10
verl:
  gpus_per_node: 4
launch:
  servers:
    executor: {replicas: 3}
    content_judge: {gpus: 1}
