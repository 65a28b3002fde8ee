sources += files(
  'command.c',
  'feature.c',
  'points.c',
  'reading.c',
  'sleeps.c',
)
agent_sources += files(
  'agent.c',
)
