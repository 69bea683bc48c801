# Not the paper's method, but JitMem's on WebShop, where the reward is the purchase's score.
# Purpose: Train on GPUs | Learn to brief, on WebShop | 8 GPUs | ~12 h
defaults: [alfworld_briefing, _self_]
env:
  name: webshop
  goals: human
rewards:
  task: 0
  custom:
    score: {_target_: skillos.rewards.task.TrueScore}
