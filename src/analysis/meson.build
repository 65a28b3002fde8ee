sources += files(
  'lives.c',
  'profile.c',
  'rates.c',
  'stack_totals.c',
  'tree.c',
)
