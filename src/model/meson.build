sources += files(
  'calls.c',
  'checkpoint.c',
  'demotions.c',
  'filter.c',
  'frames.c',
  'live.c',
  'lookahead.c',
  'parts.c',
  'rounds.c',
  'switches.c',
  'tasks.c',
  'timeline.c',
)
