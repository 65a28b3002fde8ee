sources += files(
  'caches.c',
  'calibrate.c',
)
