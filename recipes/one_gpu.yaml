# Not the paper's method: ALFWorld with a LoRA curator and the branch estimator, on one 80 GB GPU. One vLLM server
# takes under half of the card and plays every role, the curator through its adapter; the trainer has the rest.
# Purpose: Train on GPUs | ALFWorld with an adapter on Qwen3-8B | 1 GPU | ~14 h
backend: torch
env:
  name: alfworld
executor:
  model: Qwen/Qwen3-8B
  base_url: http://127.0.0.1:8000/v1
  thinking: false
  temperature: 0.7
  top_p: 0.8
  max_tokens: 512
curator:
  max_prompt_tokens: 8192
  max_tokens: 2048
grouping:
  size: 5
train:
  steps: 40
  groups: 4
  rollouts: 8
  learning_rate: 1e-5
  lora: {rank: 16, alpha: 32}
  estimator: branch
  probes: 1
  micro_batch_tokens: 10240
  gradient_checkpointing: true
  validation_streams: 8
  validation_tasks: 20
launch:
  servers:
    executor: {shared: true}
