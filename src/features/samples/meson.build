sources += files(
  'backtrace.c',
  'capture.c',
  'choice.c',
  'control.c',
  'feature.c',
  'intake.c',
  'kernel_symbols.c',
  'loader.c',
  'options.c',
  'perf.c',
  'points.c',
  'programs.c',
  'registry.c',
  'space.c',
  'stub_copy.c',
)

agent_sources += files(
  'agent.c',
)

recorder_sources += files(
  'ptrace.c',
  'subject.c',
)
