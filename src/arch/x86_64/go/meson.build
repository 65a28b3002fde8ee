agent_sources += files(
  'preemption.c',
)
