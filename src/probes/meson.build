sources += files(
  'cached.c',
  'chart.c',
  'decode.c',
  'hot_exits.c',
  'image.c',
  'plan.c',
  'selection.c',
  'solve.c',
  'store.c',
  'targets.c',
)
