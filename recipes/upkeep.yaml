# The small curator learns to mend and prune, on streams in which every category moves to another team once.
# Give a table of messages and categories as `env.path`, or leave it out for the built-in one.
defaults: [quickstart, _self_]
env:
  moves: 1
  stream_messages: 12
rewards:
  compression: 1  # a skill is a tenth of the budget, so one more must win a tenth of the probes
grouping:
  size: 8
  families: 2
train:
  steps: 14
  groups: 2
  probes: 3
  warm_start: {steps: 24, calls: [insert, update, update, delete]}
eval:
  seeds: 12
