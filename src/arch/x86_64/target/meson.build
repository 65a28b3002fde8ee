sources += files(
  'cpu.c',
)
