# Not the paper's method: the small curator learns to mend and prune, on streams in which every category moves
# to another team once. Give a table of messages and categories as `env.path`, or leave it out for the built-in
# one. It needs the extra `embed`.
# Purpose: Train a small curator | Learn to mend skills that have gone wrong | CPU | ~40 min on one core
defaults: [quickstart, _self_]
env:
  moves: 1
  stream_messages: 12
methods: [skillos, episodes, failures]
retrieval:  # BM25 recalls a skill for any shared word, and the curator would then overwrite another category's
  by: dense
  min_cosine: 0.3
curator:
  prompt: curator_mend
rewards:
  compression: 0.5  # a skill is a tenth of the prompt, so one more must win a twentieth of the tasks
grouping:
  size: 4
  families: 2
train:
  steps: 18
  groups: 4
  probes: 2
  learning_rate: 2.5e-4
  warm_start: {steps: 48, calls: [insert, update, update, delete]}
eval:
  seeds: 12
