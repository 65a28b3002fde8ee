sources += files(
  'activity.c',
  'causes.c',
  'choice.c',
  'command.c',
  'echoes.c',
  'feature.c',
  'gathering.c',
  'history.c',
  'inquiry.c',
  'options.c',
  'path.c',
  'question.c',
  'results.c',
  'sql.c',
  'stack_table.c',
  'stretch.c',
  'timeline.c',
  'wakes.c',
  'words.c',
)
agent_sources += files('agent.c')
feature_scripts += files('viewer.js')
