# A curator that visibly learns on a laptop: SmolLM2-135M in both roles, on the built-in routing messages.
env:
  name: routing
retrieval:
  k: 1  # a second, unrelated skill halves this executor's success
executor:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  act: choose
  temperature: 0
  thinking: false
  max_tokens: 96
  max_prompt_tokens: 2048
curator:
  prompt: curator_brief
  max_tokens: 96
  max_prompt_tokens: 512
judge:
  truth: true
rewards:
  content: 0
grouping:
  size: 3
train:
  steps: 16
  groups: 3
  rollouts: 8
  learning_rate: 3e-4
  kl: 0
  credit: step
  common_seeds: true
  share_episodes: true
  lora: {rank: 16, alpha: 32}
  micro_batch_tokens: 384
  warm_start: {steps: 30, batch: 6, learning_rate: 1.5e-3}
  validate_every: 16
  validation_streams: 2
eval:
  seeds: 4
