sources += files(
  'functions.c',
  'names.c',
  'types.c',
)
