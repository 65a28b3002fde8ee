sources += files(
  'cached.c',
  'chart.c',
  'create.c',
  'decode.c',
  'image.c',
  'names.c',
  'probe_set.c',
  'requests.c',
  'selection.c',
  'solve.c',
  'store.c',
  'targets.c',
)
