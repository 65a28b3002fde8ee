sources += files(
  'registers.c',
)
