# The paper's method on WebShop. Models, rewards and GPUs are as for ALFWorld.
# Purpose: Reproduce the paper | WebShop, as the paper ran it | 16 GPUs | ~36 h
defaults: [alfworld, _self_]
env:
  name: webshop
  goals: human
train:
  steps: 50
