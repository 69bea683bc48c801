# The quickstart's longer form, for a real table of messages and categories: give it as `env.path`.
defaults: [quickstart, _self_]
env:
  stream_categories: 6
  stream_messages: 10
train:
  steps: 12
  groups: 4
  rollouts: 8
  validate_every: 6
  validation_streams: 3
  validation_tasks: 20
eval:
  seeds: 4
