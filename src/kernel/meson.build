recorder_sources += files(
  'bpf.c',
  'bpf_object.c',
  'perf.c',
  'perf_rings.c',
  'time_namespace.c',
)
