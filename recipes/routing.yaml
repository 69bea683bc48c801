# The quickstart's longer form, for a real table of messages and categories: give it as `env.path`.
defaults: [quickstart, _self_]
env:
  stream_categories: 6
  stream_messages: 10
grouping:
  min_size: 2
  size: 3  # a group of two gives task credit only to edits of an empty repository
train:
  steps: 18
eval:
  seeds: 4
