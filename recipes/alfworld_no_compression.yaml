# The paper's ablation without the compression reward.
defaults: [alfworld, _self_]
rewards:
  compression: 0
