about:
  format: 1
  command: eval
  versions:
    skillos: 0.1.0
run:
  dir: eval-run-1
env:
  name: routing
  stream_categories: 3
  stream_messages: 4
retrieval:
  k: 1
executor:
  custom:
    _target_: tests.evaluate.world.Oracle
curator:
  prompt: curator_brief
eval:
  seeds: 1
  tasks: 3
