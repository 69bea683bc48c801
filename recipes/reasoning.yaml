# The paper's method on reasoning: train on groups of DeepMath problems, test on AIME 2024.
# Write the groups first, with `skillos group recipe=reasoning`.
# Purpose: Reproduce the paper | DeepMath and AIME, as the paper ran them | 16 GPUs | ~62 h
defaults: [alfworld, _self_]
env:
  name: aime24  # its train and val splits are DeepMath's
  max_turns: 1
executor:
  max_prompt_tokens: 8192
  max_tokens: 32768  # competition problems take long thinking
  timeout: 3600
annotator:
  model: gemini-2.5-pro
  base_url: https://generativelanguage.googleapis.com/v1beta/openai/
  max_tokens: 36864  # thinking is paid from it
  extra_body: {extra_body: {google: {thinking_config: {thinking_budget: 32768}}}}
  concurrency: 16
grouping:
  by: attributes
  path: groups/deepmath-attributes.json
  tasks: 33000
  count: 20000
  min_size: 5
  size: 12
train:
  steps: 100
