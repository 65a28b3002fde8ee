shared_sources += files(
  'unwind/context.c',
)
subdir('protocol')
subdir('agent')
subdir('instructions')
subdir('layout')
subdir('target')
subdir('capture')
subdir('values')
subdir('locks')
subdir('sched')
subdir('go')
subdir('samples')
