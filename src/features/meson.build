sources += files(
  'table.c',
)
subdir('values')
subdir('python')
subdir('locks')
subdir('sched')
subdir('go')
subdir('samples')
subdir('why')
subdir('watch')

agent_sources += files(
  'agent_table.c',
)
