shared_sources += files(
  'generated.c',
  'locate.c',
  'probe_timing.c',
  'timing_loops.S',
)
