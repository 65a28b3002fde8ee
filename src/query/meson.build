recorder_sources += files(
  'aggregates.c',
  'calls.c',
  'database.c',
  'row_values.c',
  'samples.c',
  'scan.c',
  'schema.c',
  'summaries.c',
  'waits.c',
)
