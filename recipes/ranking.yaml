# For `skillos eval`: every method on six of Banking77's true labels, at one budget, with SmolLM3-3B as the writer.
# Give its table as `env.path`, and a run of `recipe=budget` as `eval.curators`. It needs the `gepa` extra.
# Purpose: Compare methods | Every method at one budget, with a 3B writer | CPU | ~3 h with llama.cpp
defaults: [compare, _self_]
methods: [skillos, episodes, failures, first, ceiling, reasoningbank, memp, memrl, briefing, skillx, assay, wikiskill, gepa, skillopt, ace, improve]
env:  # methods that build a library may study other messages of the same categories
  name: tickets
  split_by: message
  categories: 6
  stream_categories: 6
  stream_messages: 10
library:
  max_tokens: 400
eval:  # one stream, since a method that learns in it calls the writer after every task
  seeds: 1
  tasks: null
  build_episodes: 300
  build_tokens: 50000
builder:
  model: HuggingFaceTB/SmolLM3-3B
  thinking: false
  max_tokens: 512
curator:  # it writes for `skillos`, `assay` and `improve`, with the default prompt like every other method
  model: HuggingFaceTB/SmolLM3-3B
  prompt: curator
  thinking: false
  max_tokens: 512
  max_prompt_tokens: 3072
method:  # rounds are small, and many, so that the budget ends the building
  skillx: {rounds: 8, train_tasks: 8, rollouts: 1, val_tasks: 12, explore: false}
  assay: {base_tasks: 12, dev_tasks: 12, masks: 4, max_splits: 2, retire: proven}
  wikiskill: {iterations: 20, train_tasks: 8, val_tasks: 18, proposer_turns: 3}
  gepa: {iterations: 100, train_tasks: 96, val_tasks: 18}
  skillopt: {batch: 8, train_tasks: 48, val_tasks: 18, guidance_tasks: 8}
  ace: {train_tasks: 200, val_tasks: 18, validate_every: 6}
  improve: {pool: 96, probes: 8, proposals: 1}
