sources += files(
  'decoder.c',
  'encoder.c',
  'reader.c',
  'records.c',
  'trace.c',
  'writer.c',
)
