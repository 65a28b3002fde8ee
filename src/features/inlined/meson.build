sources += files(
  'capture.c',
  'feature.c',
  'points.c',
  'regions.c',
)
agent_sources += files('agent.c')
