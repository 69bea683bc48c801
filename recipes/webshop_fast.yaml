# The paper's method, scheduled for one node: two steps play at once, so a curation may be one step off policy.
# It is `webshop`, laid out as `alfworld_fast` is.
# Purpose: Reproduce the paper | The same method on one node | 8 GPUs | ~33 h
defaults: [alfworld_fast, _self_]
env:
  name: webshop
  goals: human
train:
  steps: 50
