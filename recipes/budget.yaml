# Not the paper's method: the small curator learns what to keep, in a library that holds a tenth of the stream.
# Give a table of messages and their true categories as `env.path`, or leave it out for the built-in one.
# Purpose: Train a small curator | Learn what to keep, on true labels | CPU | ~45 min on one core
defaults: [quickstart, _self_]
env:
  name: tickets
  stream_categories: 4
  stream_messages: 12
methods: [skillos, episodes, failures, first, ceiling]
library:
  max_tokens: 230
curator:
  prompt: curator_keep
  max_tokens: 112
rewards:
  function_call: 0.3  # with far less, a broken call pays as a way to make no edit, and training can collapse
grouping:
  size: 12
  families: 4
train:
  steps: 5
  groups: 2
  rollouts: 4
  probes: 2
  learning_rate: 2e-4
  warmup_steps: 1
  warm_start: {steps: 44, batch: 3, calls: [insert, update, update, update, update, delete]}
eval:
  seeds: 8
