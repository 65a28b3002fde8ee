sources += files(
  'table.c',
)
subdir('values')
subdir('locks')
subdir('sched')
subdir('go')
