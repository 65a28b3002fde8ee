sources += files(
  'cpu.c',
  'lives.c',
  'profile.c',
  'rates.c',
  'stack_totals.c',
  'tree.c',
)
