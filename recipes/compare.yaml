# For `skillos eval`: every method, with the quickstart's small model, at a size that suits a laptop.
defaults: [quickstart, _self_]
methods: [skillos, shuffled, reasoningbank, memp, briefing, skillx, assay, wikiskill]
env:  # many short streams: they run as one batch, and each is one unit of evidence
  stream_categories: 3
  stream_messages: 4
eval:
  seeds: 10
  tasks: 12
builder:
  max_tokens: 64  # writing is most of the cost
method:
  reasoningbank: {max_items: 1}
  skillx: {rounds: 2, train_tasks: 12, val_tasks: 12, rollouts: 2}
  # Like the others it gets one skill per task, since this executor is lost among several.
  assay: {base_tasks: 12, dev_tasks: 12, retrieve: true, templates: false, max_splits: 4}
  wikiskill: {iterations: 2, train_tasks: 8, val_tasks: 12, proposer_turns: 6, must_read: 1}
