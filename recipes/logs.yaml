# Train a curator from an agent's logged conversations alone, on a CPU. Give them as `env.path`.
defaults: [procedures, _self_]
env:
  name: logs
methods: [skillos, shuffled, copied]
executor:
  prompt: generic/executor
  history: 2
  act: generate
grouping:
  families: 1
