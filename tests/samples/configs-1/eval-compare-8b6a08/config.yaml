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
recipe: compare
backend: torch
seed: 0
run:
  dir: null
  wandb: null
  retries: 2
  max_missing: 0.1
env:
  name: routing
  stream_categories: 3
  stream_messages: 4
methods:
- skillos
- shuffled
- reasoningbank
- memp
- briefing
- skillx
- assay
- wikiskill
method:
  reasoningbank:
    max_items: 1
  skillx:
    rounds: 1
    train_tasks: 8
    rollouts: 2
  assay:
    base_tasks: 8
    dev_tasks: 8
    max_splits: 4
    retrieve: true
    templates: false
  wikiskill:
    iterations: 1
    train_tasks: 8
    val_tasks: 8
    proposer_turns: 6
    must_read: 1
retrieval:
  k: 1
  by: bm25
  min_cosine: 0.0
executor:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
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
  top_p: 0.95
  top_k: 20
  thinking: false
  max_tokens: 96
  max_prompt_tokens: 2048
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
  max_tokens: 96
  max_prompt_tokens: 512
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
  max_tokens: 4096
  max_prompt_tokens: 16384
  truth: true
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
  max_tokens: 64
  max_prompt_tokens: 2048
embedder:
  model: sentence-transformers/all-MiniLM-L6-v2
  device: auto
rewards:
  task: 1.0
  function_call: 1.0
  content: 0.0
  compression: 0.0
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
  steps: 10
  groups: 8
  rollouts: 4
  learning_rate: 0.0002
  epochs: 1
  clip: 0.2
  kl: 0.0
  max_grad_norm: 1.0
  credit: step
  discount: 1.0
  common_seeds: true
  share_episodes: true
  lora:
    rank: 16
    alpha: 32.0
  micro_batch_tokens: 384
  gradient_checkpointing: false
  warm_start:
    steps: 24
    batch: 4
    learning_rate: 0.0015
    path: null
  library: null
  validate_every: 0
  validation_streams: 1
  validation_tasks: null
  save_every: 1
  keep: best
verl:
  nodes: 1
  gpus_per_node: 8
  overrides: []
eval:
  seeds: 8
  tasks: 12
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
