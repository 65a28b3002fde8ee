sources += files(
  'capture.c',
  'command.c',
  'contention.c',
  'cycles.c',
  'feature.c',
  'format.c',
  'futexes.c',
  'numbering.c',
  'options.c',
  'order.c',
  'unwinders.c',
  'points.c',
  'reading.c',
  'records.c',
  'type_names.c',
)

agent_sources += files(
  'agent.c',
)
feature_scripts += files('viewer.js')
