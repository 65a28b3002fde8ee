sources += files(
  'disassembly.c',
  'registers.c',
)
# Every eBPF program begins with it.
bpf_machine_header = meson.current_source_dir() / 'thread_pointer.bpf.h'
