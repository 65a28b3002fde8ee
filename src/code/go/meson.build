sources += files(
  'build_info.c',
  'functions.c',
  'load.c',
  'names.c',
  'types.c',
)
