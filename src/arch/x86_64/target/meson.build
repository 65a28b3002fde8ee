sources += files(
  'borrowed_call.S',
  'cpu.c',
  'stubs.c',
)
