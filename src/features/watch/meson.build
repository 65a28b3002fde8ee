recorder_sources += files(
  'alerts.c',
  'cases.c',
  'clerk.c',
  'commands.c',
  'errands.c',
  'folder.c',
  'gauges.c',
  'habits.c',
  'http.c',
  'incident.c',
  'incidents_command.c',
  'lookout.c',
  'metrics.c',
  'parks.c',
  'service.c',
  'stacks.c',
  'stacks_command.c',
  'suspects.c',
  'turns.c',
  'watch_command.c',
)
sources += files('feature.c')
agent_sources += files('agent.c')
