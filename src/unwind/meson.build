cfi_sources = files(
  'cfi_entries.c',
  'cfi_expression.c',
  'cfi_index.c',
  'cfi_rows.c',
  'cfi_step.c',
)
sources += cfi_sources
unwinder_sources += cfi_sources
shared_sources += files('rows.c')
