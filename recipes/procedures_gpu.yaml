# Not the paper's method: `procedures` with Qwen3-8B on one 80 GB GPU. It learns from the executor's own games,
# is rewarded by replay, and is tested by true success. Start it with `skillos launch`. It has not been run.
# Purpose: Train on GPUs | ALFWorld, rewarded by a proxy | 1 GPU | ~21 h
defaults: [one_gpu, _self_]
methods: [skillos, shuffled, copied]
rewards:
  task: 0
  replay: 1
grouping:
  size: 6
  families: 3
train:
  probes: 3
