sources += files(
  'code.c',
)
agent_sources += files(
  'preemption.c',
)
