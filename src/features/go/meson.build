sources += files(
  'capture.c',
  'census.c',
  'cgo_command.c',
  'collector.c',
  'crossings.c',
  'feature.c',
  'gc_command.c',
  'goroutines_command.c',
  'points.c',
  'roles.c',
  'starts.c',
)
agent_sources += files(
  'agent.c',
  'agent_choice.c',
  'agent_notes.c',
  'agent_tasks.c',
)
shared_sources += files(
  'runtime.c',
)
