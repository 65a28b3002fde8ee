sources += files(
  'probes.c',
  'syscall_names.c',
)

agent_sources += files(
  'visits.c',
)
