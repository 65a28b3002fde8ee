sources += files(
)
shared_sources += files(
  'lasting.c',
)
