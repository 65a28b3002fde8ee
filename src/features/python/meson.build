sources += files(
  'code_object.c',
  'feature.c',
  'interpreter.c',
  'reading.c',
  'remote_walk.c',
  'stack.c',
  'versions.c',
)
agent_sources += files('agent.c')
