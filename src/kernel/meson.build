recorder_sources += files(
  'bpf.c',
  'perf.c',
  'time_namespace.c',
)
