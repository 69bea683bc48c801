about:
  format: 1
  command: train
  versions:
    skillos: 0.1.0
    torch: 2.13.0+cpu
    transformers: 5.10.4
    peft: 0.22.0
    accelerate: 1.16.0
    verl: 0.9.1
    openai: 3.76.1
    alfworld: 0.4.2
recipe: one_node
backend: torch
seed: 0
run:
  dir: null
  wandb: null
  retries: 2
  max_missing: 0.1
env:
  name: alfworld
  max_turns: 30
methods:
- skillos
method: {}
retrieval:
  k: 5
  by: bm25
  min_cosine: 0.0
executor:
  model: Qwen/Qwen3-8B
  base_url: http://127.0.0.1:8000/v1
  provider: auto
  extra_body: {}
  tokenizer: null
  context: null
  api_key_env: OPENAI_API_KEY
  concurrency: 64
  retries: 5
  timeout: 1800.0
  device: auto
  dtype: auto
  custom: null
  adapter: null
  temperature: 0.6
  top_p: 0.95
  top_k: 20
  thinking: true
  max_tokens: 4096
  max_prompt_tokens: 16384
  act: generate
  history: 3
  prompt: null
  agent: null
curator:
  model: Qwen/Qwen3-8B
  base_url: http://127.0.0.1:8002/v1
  provider: auto
  extra_body: {}
  tokenizer: null
  context: null
  api_key_env: OPENAI_API_KEY
  concurrency: 64
  retries: 5
  timeout: 1800.0
  device: auto
  dtype: auto
  custom: null
  adapter: null
  temperature: 1.0
  top_p: 1.0
  top_k: 0
  thinking: false
  max_tokens: 4096
  max_prompt_tokens: 16384
  prompt: curator
  native_tools: false
judge:
  model: null
  base_url: null
  provider: auto
  extra_body: {}
  tokenizer: null
  context: null
  api_key_env: OPENAI_API_KEY
  concurrency: 64
  retries: 5
  timeout: 1800.0
  device: auto
  dtype: auto
  custom: null
  adapter: null
  temperature: 0.0
  top_p: 1.0
  top_k: 0
  thinking: false
  max_tokens: 4096
  max_prompt_tokens: 16384
  truth: false
  prompt: null
content_judge:
  model: Qwen/Qwen3-32B
  base_url: http://127.0.0.1:8001/v1
  provider: auto
  extra_body: {}
  tokenizer: null
  context: null
  api_key_env: OPENAI_API_KEY
  concurrency: 64
  retries: 5
  timeout: 1800.0
  device: auto
  dtype: auto
  custom: null
  adapter: null
  temperature: 0.0
  top_p: 1.0
  top_k: 0
  thinking: false
  max_tokens: 4096
  max_prompt_tokens: 16384
  sees_trajectory: false
annotator:
  model: null
  base_url: null
  provider: auto
  extra_body: {}
  tokenizer: null
  context: null
  api_key_env: OPENAI_API_KEY
  concurrency: 64
  retries: 5
  timeout: 1800.0
  device: auto
  dtype: auto
  custom: null
  adapter: null
  temperature: 0.0
  top_p: 1.0
  top_k: 0
  thinking: false
  max_tokens: 4096
  max_prompt_tokens: 16384
builder:
  model: null
  base_url: null
  provider: auto
  extra_body: {}
  tokenizer: null
  context: null
  api_key_env: OPENAI_API_KEY
  concurrency: 64
  retries: 5
  timeout: 1800.0
  device: auto
  dtype: auto
  custom: null
  adapter: null
  temperature: 0.0
  top_p: 1.0
  top_k: 0
  thinking: false
  max_tokens: 4096
  max_prompt_tokens: 16384
embedder:
  model: sentence-transformers/all-MiniLM-L6-v2
  device: auto
rewards:
  task: 1.0
  function_call: 1.0
  content: 0.1
  compression: 0.05
  silence: 0.0
  custom: {}
grouping:
  by: family
  size: 10
  min_size: null
  families: 1
  path: null
  tasks: null
  count: 20000
  max_cosine: 0.95
  gate:
    phrase_cosine: 0.6
    min_similarity: 0.3
    max_similarity: 0.85
    max_topic_overlap: 0.65
    weights:
      concepts: 5.0
      skills: 4.0
      strategies: 3.0
      pitfalls: 1.0
      topics: 2.0
  curriculum:
    harder: 0.8
    min_gap: 0.5
    max_gap: 3.0
    level_gap: 0.3
    bonus: 1.0
    candidates: 2000
    fallback: 200
train:
  steps: 60
  groups: 8
  rollouts: 8
  learning_rate: 1.0e-05
  epochs: 1
  clip: 0.2
  kl: 0.001
  max_grad_norm: 1.0
  credit: step
  discount: 1.0
  common_seeds: true
  share_episodes: true
  lora:
    rank: 16
    alpha: 32.0
  micro_batch_tokens: 20480
  gradient_checkpointing: true
  warm_start:
    steps: 0
    batch: 8
    learning_rate: 1.0e-05
    path: null
  library: null
  validate_every: 10
  validation_streams: 16
  validation_tasks: 20
  save_every: 1
  keep: best
verl:
  nodes: 1
  gpus_per_node: 8
  overrides: []
eval:
  seeds: 3
  tasks: null
  batch: 1
  envs: {}
  executors: {}
  curators: {}
  test: true
  token_budget: null
launch:
  servers:
    executor:
      replicas: 3
      gpus: 1
      shared: false
      args: []
    content_judge:
      replicas: 1
      gpus: 2
      shared: false
      args: []
    curator:
      replicas: 1
      gpus: 1
      shared: false
      args: []
  vllm: vllm
  timeout: 1800.0
