sources += files(
  'late_symbols.c',
  'namer.c',
  'naming.c',
  'originals.c',
  'ways.c',
)
