sources += files(
  'decoder.c',
  'encoder.c',
  'places.c',
  'reader.c',
  'records.c',
  'trace.c',
  'writer.c',
)
