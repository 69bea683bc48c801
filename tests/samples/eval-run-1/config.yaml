about:
  format: 1
  command: eval
  versions:
    skillos: 0.1.0
    torch: 2.13.0+cpu
    transformers: 5.10.4
    peft: 0.22.0
    accelerate: 1.16.0
    verl: 0.9.1
    openai: 3.76.1
    alfworld: 0.4.2
recipe: smoke
backend: torch
seed: 0
run:
  dir: null
  wandb: null
  retries: 2
  max_missing: 0.1
env:
  name: routing
  stream_categories: 2
  stream_messages: 2
methods:
- skillos
- memp
method:
  skillx:
    rounds: 2
    train_tasks: 2
    val_tasks: 2
    rollouts: 2
  assay:
    base_tasks: 2
    dev_tasks: 2
    masks: 3
  wikiskill:
    iterations: 1
    train_tasks: 2
    val_tasks: 2
retrieval:
  k: 1
  by: bm25
  min_cosine: 0.0
executor:
  model: tiny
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
  custom:
    _target_: tests.evaluate.world.Oracle
  adapter: null
  temperature: 0.6
  top_p: 0.95
  top_k: 20
  thinking: false
  max_tokens: 16
  max_prompt_tokens: 16384
  act: choose
  history: 3
  prompt: null
  agent: null
curator:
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
  temperature: 1.0
  top_p: 1.0
  top_k: 0
  thinking: false
  max_tokens: 16
  max_prompt_tokens: 4096
  prompt: curator_brief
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
  max_tokens: 8
  max_prompt_tokens: 16384
  truth: false
  prompt: null
content_judge:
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
  max_tokens: 8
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
  max_tokens: 16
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
  max_tokens: 16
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
  size: 2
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
  steps: 2
  groups: 2
  rollouts: 2
  learning_rate: 0.001
  epochs: 1
  clip: 0.2
  kl: 0.001
  max_grad_norm: 1.0
  credit: rollout
  discount: 1.0
  common_seeds: false
  share_episodes: false
  lora:
    rank: 4
    alpha: 8.0
  micro_batch_tokens: 4096
  gradient_checkpointing: false
  warm_start:
    steps: 1
    batch: 2
    learning_rate: 0.001
    path: null
  library: null
  validate_every: 1
  validation_streams: 1
  validation_tasks: null
  save_every: 1
  keep: best
verl:
  nodes: 1
  gpus_per_node: 8
  overrides: []
eval:
  seeds: 1
  tasks: 4
  batch: 1
  envs: {}
  executors: {}
  curators: {}
  test: true
  token_budget: null
launch:
  servers: {}
  vllm: vllm
  timeout: 1800.0
