# For `skillos eval`: every method on six categories of Banking77, whose rule the offline methods may study
# on other messages beforehand. Give its table as `env.path`, and a curator that was trained on other messages.
defaults: [compare, _self_]
env:
  split_by: message
  categories: 6
  stream_categories: 2
  stream_messages: 4
eval:
  seeds: 12
builder:
  model: HuggingFaceTB/SmolLM2-360M-Instruct
  max_tokens: 144
  max_prompt_tokens: 1024
method:
  skillx: {train_tasks: 18, rollouts: 3, explore: false}
  assay: {base_tasks: 24, dev_tasks: 12, masks: 6, max_splits: 2, retire: proven}
  wikiskill: {iterations: 2, train_tasks: 18, val_tasks: 18, proposer_turns: 3}
