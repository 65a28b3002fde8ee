sources += files(
  'probes.c',
)
agent_sources += files(
  'entry.c',
)
