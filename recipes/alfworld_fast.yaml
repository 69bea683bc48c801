# The paper's models and full weights on one node of eight 80 GB GPUs: three executors, the content judge, and
# four trainers. It overlaps rollouts with updates, and leaves the test to a job of two GPUs (docs/cluster.md).
defaults: [alfworld, _self_]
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
