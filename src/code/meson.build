sources += files(
  'binary.c',
  'cached.c',
  'debug_file.c',
  'eh_frame.c',
  'file.c',
  'functions.c',
  'relocations.c',
  'sequences.c',
  'source.c',
  'symbols.c',
  'unwind_table.c',
  'variables.c',
)
