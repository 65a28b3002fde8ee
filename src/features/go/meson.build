sources += files(
  'capture.c',
  'census.c',
  'cgo_command.c',
  'collector.c',
  'control.c',
  'convention.c',
  'crossings.c',
  'describing.c',
  'feature.c',
  'gc_command.c',
  'goroutines_command.c',
  'lock_events.c',
  'lock_points.c',
  'options.c',
  'points.c',
  'reading.c',
  'roles.c',
  'sql.c',
  'starts.c',
  'switch_points.c',
  'task_list.c',
  'timeline.c',
  'values.c',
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
feature_scripts += files('viewer.js')
