# The paper's WebShop experiment. Models, rewards and GPUs are as for ALFWorld.
defaults: [alfworld, _self_]
env:
  name: webshop
  goals: human
train:
  steps: 50
