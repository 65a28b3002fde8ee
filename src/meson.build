fs = import('fs')

# Each folder adds its files to these.
sources = []  # of weft itself
recorder_sources = []  # the same, but they need a process or a terminal, so no fuzzer explores them
agent_sources = []  # of the code that runs inside the traced program
shared_sources = []  # of both
unwinder_sources = []  # of libweft-unwind
feature_scripts = []  # of the viewer

subdir('base')
subdir('unwind')
subdir('unwinder')
subdir('protocol')
subdir('agent')
subdir('trace')
subdir('code')
subdir('code/go')
subdir('arch/x86_64')
subdir('instructions')
subdir('naming')
subdir('layout')
subdir('probes')
subdir('target')
subdir('kernel')
subdir('model')
subdir('analysis')
subdir('index')
subdir('capture')
subdir('control')
subdir('present')
subdir('viewer')
subdir('query')
subdir('cli')
subdir('features')

# The agent is built apart from everything else, so that no sanitizer, hardening or profiling flag reaches it.
agent_objects = []
foreach source : agent_sources + shared_sources
  prefix = 'agent_' + fs.parent(source).underscorify() + '_'
  agent_objects += custom_target(
    input: source,
    output: prefix + '@PLAINNAME@.o',
    depfile: prefix + '@PLAINNAME@.d',
    command: [
      cc.cmd_array(),
      warnings,
      ['-std=gnu11', '-O2', '-Wall', '-Wextra', get_option('werror') ? '-Werror' : '-Wno-error'],
      ['-ffreestanding', '-fPIE', '-fvisibility=hidden', '-mgeneral-regs-only', '-mno-red-zone'],
      ['-fno-stack-protector', '-fcf-protection=none', '-fno-asynchronous-unwind-tables', '-U_FORTIFY_SOURCE'],
      ['-I', meson.current_source_dir(), '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
    ],
  )
endforeach
agent_elf = custom_target(
  'agent.elf',
  input: agent_objects,
  output: 'agent.elf',
  depend_files: files('agent/agent.ld'),
  command: [
    cc.cmd_array(),
    ['-nostdlib', '-static', '-Wl,--build-id=none,-e,0,-T,' + meson.current_source_dir() / 'agent/agent.ld'],
    ['@INPUT@', '-o', '@OUTPUT@'],
  ],
)
agent_bin = custom_target(
  'agent.bin',
  input: agent_elf,
  output: 'agent.bin',
  command: [find_program('objcopy'), '-O', 'binary', '-j', '.image', '@INPUT@', '@OUTPUT@'],
)
bpf_bins = {}
foreach name, source : {'bpf': 'kernel/scheduler.bpf.c', 'python_bpf': 'features/samples/python.bpf.c'}
  bpf_bins += {name: custom_target(
    input: source,
    output: name + '.o',
    depfile: name + '.d',
    command: [
      find_program('clang'),
      ['-target', 'bpf', '-O2', '-g', '-Wall', get_option('werror') ? '-Werror' : '-Wno-error'],
      # Debian keeps the kernel's <asm> headers in a folder for each architecture.
      ['-idirafter', '/usr/include' / host_machine.cpu_family() + '-linux-gnu'],
      ['-ffile-prefix-map=' + meson.project_source_root() + '=.', '-fdebug-compilation-dir=.'],
      ['-I', meson.current_source_dir(), '-include', bpf_machine_header],
      ['-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
    ],
  )}
endforeach
# One script, in which each file can use those before it.
viewer_script = custom_target(
  'viewer.js',
  input: viewer_sources + feature_scripts + files('viewer/page/main.js'),
  output: 'viewer.js',
  command: [find_program('cat'), '@INPUT@'],
  capture: true,
)
images = []
foreach name, file : bpf_bins + {
  'agent': agent_bin,
  'page': files('viewer/page/page.html'),
  'style': files('viewer/page/style.css'),
  'script': viewer_script,
}
  images += custom_target(
    name + '_image.o',
    input: ['base/image.S', file],
    output: name + '_image.o',
    command: [
      cc.cmd_array(),
      ['-DIMAGE=' + name + '_image', '-DIMAGE_SIZE=' + name + '_image_size', '-DIMAGE_FILE="@INPUT1@"'],
      ['-c', '@INPUT0@', '-o', '@OUTPUT@'],
    ],
  )
endforeach

includes = include_directories('.')
core = static_library(
  'weft',
  [sources, recorder_sources, shared_sources, images],
  include_directories: includes,
  dependencies: dependencies,
)
weft_core = declare_dependency(link_with: core, include_directories: includes, dependencies: dependencies)
