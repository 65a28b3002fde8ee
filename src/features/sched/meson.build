sources += files(
  'capture.c',
  'channels.c',
  'command.c',
  'control.c',
  'feature.c',
  'off_cpu.c',
  'options.c',
  'points.c',
  'reading.c',
  'sleeps.c',
  'syscalls.c',
)
agent_sources += files(
  'agent.c',
  'agent_channels.c',
)
