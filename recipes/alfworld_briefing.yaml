# JitMem's experiment on ALFWorld: Qwen3-8B learns to brief the executor, rewarded by the task's true outcome.
defaults: [alfworld, _self_]
methods: [briefing]
retrieval:
  k: 3
curator:
  prompt: briefing/brief
rewards:
  truth: true
  function_call: 0
  content: 0
  compression: 0
train:
  method: briefing
  steps: 100
eval:
  batch: 10
launch:
  servers:
    executor: {replicas: 8}
