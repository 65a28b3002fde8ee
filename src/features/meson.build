sources += files(
  'table.c',
)
subdir('values')
subdir('python')
subdir('locks')
subdir('sched')
subdir('go')
subdir('inlined')
subdir('samples')
subdir('why')
subdir('watch')

agent_sources += files(
  'agent_table.c',
)
