sources += files(
  'cfi_entries.c',
  'cfi_expression.c',
  'cfi_index.c',
  'cfi_rows.c',
  'cfi_step.c',
)
shared_sources += files('rows.c')
