sources += files(
  'annotate_command.c',
  'annotation.c',
  'backtrace.c',
  'capture.c',
  'choice.c',
  'commands.c',
  'control.c',
  'feature.c',
  'intake.c',
  'kernel_symbols.c',
  'listing.c',
  'loader.c',
  'options.c',
  'pair.c',
  'perf.c',
  'points.c',
  'programs.c',
  'registry.c',
  'source_text.c',
  'space.c',
  'stub_copy.c',
)

agent_sources += files(
  'agent.c',
)

recorder_sources += files(
  'ptrace.c',
  'relay.c',
  'subject.c',
)
feature_scripts += files('viewer.js')
