sources += files(
  'hops.c',
  'place.c',
  'precedents.c',
  'survey.c',
  'windows.c',
)
