recorder_sources += files(
  'aggregates.c',
  'calls.c',
  'constraints.c',
  'database.c',
  'indexed.c',
  'row_values.c',
  'samples.c',
  'scan.c',
  'schema.c',
  'stacks.c',
  'summaries.c',
  'waits.c',
)
