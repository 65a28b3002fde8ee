sources += files(
  'explore.c',
  'flow.c',
  'forms.c',
  'instruction.c',
  'links.c',
  'references.c',
  'restartable.c',
  'stack_check.c',
)
