agent_sources += files(
  'counters.c',
  'events.c',
  'handlers.c',
  'mailbox.c',
  'mappings.c',
  'names.c',
  'system.c',
  'threads.c',
)
