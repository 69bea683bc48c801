# For `skillos eval`: the methods that learn along a stream, on routing, with the quickstart's small model.
defaults: [quickstart, _self_]
methods: [skillos, shuffled, reasoningbank, memp, briefing]
env:
  stream_categories: 3
  stream_messages: 6
eval:
  seeds: 6
