sources += files(
  'hops.c',
  'pages.c',
  'place.c',
  'precedents.c',
  'survey.c',
  'windows.c',
)
