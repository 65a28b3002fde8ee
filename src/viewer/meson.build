sources += files(
  'calls.c',
  'draft.c',
  'functions.c',
  'page.c',
  'reply.c',
  'spans.c',
  'timeline.c',
  'tracks.c',
  'viewer.c',
)
recorder_sources += files(
  'questions.c',
  'site.c',
)
viewer_sources = files(
  'page/text.js',
  'page/address.js',
  'page/widgets.js',
  'page/calls.js',
  'page/chart.js',
  'page/summary.js',
  'page/flame.js',
  'page/trend.js',
  'page/functions.js',
  'page/callers.js',
  'page/tracks.js',
  'page/details.js',
  'page/search.js',
  'page/timeline.js',
  'page/range.js',
  'page/compare.js',
  'page/features.js',
)
