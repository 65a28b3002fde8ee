sources += files(
  'decoder.c',
  'encoder.c',
  'reader.c',
  'writer.c',
)
