sources += files(
  'late_symbols.c',
  'namer.c',
  'naming.c',
  'ways.c',
)
