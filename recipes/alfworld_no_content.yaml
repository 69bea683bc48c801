# The paper's ablation without the content reward. It needs no content judge.
defaults: [alfworld, _self_]
rewards:
  content: 0
launch:
  servers:
    executor: {replicas: 8}
