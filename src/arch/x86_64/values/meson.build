sources += files(
  'callers.c',
  'convention.c',
  'guards.S',
  'operand_syntax.c',
  'probes.c',
  'prologue.c',
)
