sources += files(
  'capture.c',
  'command.c',
  'contention.c',
  'cycles.c',
  'feature.c',
  'format.c',
  'numbering.c',
  'order.c',
  'points.c',
  'type_names.c',
)

agent_sources += files(
  'agent.c',
)
