unwinder_sources += files(
  '../unwind/context.c',
  'entries.S',
  'signal_return.c',
)
