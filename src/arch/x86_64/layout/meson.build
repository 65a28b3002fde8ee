sources += files(
  'assembler.c',
  'effects.c',
  'emit.c',
  'emitter.c',
  'templates.S',
)
