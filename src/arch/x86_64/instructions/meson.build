sources += files(
  'decode.c',
  'dispatch.c',
  'frame_rows.c',
  'hooks.c',
  'operands.c',
  'scan.c',
  'split_stack.c',
  'tables.c',
)
