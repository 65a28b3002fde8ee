sources += files(
  'registers.c',
  'stubs.c',
)
