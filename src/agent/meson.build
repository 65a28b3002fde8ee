agent_sources += files(
  'blocks.c',
  'counters.c',
  'events.c',
  'handlers.c',
  'mailbox.c',
  'mappings.c',
  'names.c',
  'stack.c',
  'syscalls.c',
  'system.c',
  'threads.c',
)
