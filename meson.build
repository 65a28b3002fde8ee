project(
  'weft',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=0.61',
  default_options: ['c_std=gnu11', 'buildtype=debugoptimized', 'warning_level=2'],
)

if host_machine.system() != 'linux' or host_machine.cpu_family() != 'x86_64'
  error('weft runs on x86-64 Linux only')
endif

cc = meson.get_compiler('c')
warnings = cc.get_supported_arguments(
  '-Wshadow',
  '-Wstrict-prototypes',
  '-Wmissing-prototypes',
  '-Wformat=2',
  '-Wvla',
  '-Wno-format-nonliteral',
  '-Wno-missing-field-initializers',
)
add_project_arguments(warnings, '-D_GNU_SOURCE', '-DWEFT_VERSION="@0@"'.format(meson.project_version()), language: 'c')

dependencies = [
  dependency('libbpf'),
  dependency('libelf'),
  dependency('libdw'),
  dependency('libzstd'),
  dependency('liblzma'),
  dependency('libxxhash'),
  dependency('zlib'),
  dependency('threads'),
  dependency('libmicrohttpd', version: '>=0.9.73'),
  dependency('ncursesw'),
  dependency('sqlite3', version: '>=3.38'),
  # Only its header: the library is loaded when a server is to be asked.
  dependency('libdebuginfod').partial_dependency(compile_args: true, includes: true),
  cc.find_library('dl', required: false),
  cc.find_library('m'),
  cc.find_library('Zydis', has_headers: 'Zydis/Zydis.h'),
  cc.find_library('iberty', has_headers: 'libiberty/demangle.h'),
]

subdir('src')
weft = executable('weft', 'src/cli/main.c', dependencies: weft_core, install: true)

subdir('packaging')

if get_option('checks')
  subdir('tests')
endif
