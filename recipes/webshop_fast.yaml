# `alfworld_fast` for the paper's WebShop experiment.
defaults: [alfworld_fast, _self_]
env:
  name: webshop
  goals: human
train:
  steps: 50
