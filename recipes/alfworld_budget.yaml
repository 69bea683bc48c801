# Not the paper's method: `one_node` with a library of a few skills, so that Qwen3-8B must merge and prune.
# Its prompt lists the library, with each skill's uses and successes. It has not been run on GPUs.
# Purpose: Train on GPUs | one_node with a small library | 8 GPUs | ~34 h
defaults: [one_node, _self_]
methods: [skillos, episodes, failures]
library:
  max_tokens: 2000
retrieval:
  k: 2  # with more, nearly every task would recall most of the library
grouping:
  families: 3  # so that an edit pays for what it does to other kinds of task
train:
  probes: 3
