recorder_sources += files(
  'bpf.c',
  'perf.c',
  'perf_rings.c',
  'time_namespace.c',
)
