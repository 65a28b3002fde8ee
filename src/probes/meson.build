sources += files(
  'cached.c',
  'chart.c',
  'create.c',
  'decode.c',
  'hot_exits.c',
  'image.c',
  'names.c',
  'requests.c',
  'selection.c',
  'solve.c',
  'store.c',
  'targets.c',
)
