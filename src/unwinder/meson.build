unwinder_sources += files(
  'backtrace.c',
  'cache.c',
  'cleanups.c',
  'context.c',
  'fatal.c',
  'jump.c',
  'modules.c',
  'phases.c',
  'registry.c',
  'search.c',
  'walk.c',
)
