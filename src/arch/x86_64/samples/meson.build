sources += files(
  'disassembly.c',
  'registers.c',
)
