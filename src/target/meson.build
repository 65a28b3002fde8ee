recorder_sources += files(
  'agent_link.c',
  'freeze.c',
  'generated.c',
  'launch.c',
  'maps.c',
  'pauses.c',
  'procfs.c',
  'remote.c',
  'seccomp.c',
  'text.c',
  'tracee.c',
  'withdraw.c',
)
