sources += files(
  'syscall_names.c',
)
