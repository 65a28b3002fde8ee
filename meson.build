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

# A sanitizer would add to what the library depends on.
if get_option('b_sanitize') == 'none'
  unwinder = shared_library(
    'weft-unwind',
    unwinder_sources,
    include_directories: includes,
    gnu_symbol_visibility: 'hidden',
    c_args: ['-fcf-protection=none', '-fno-plt', '-fasynchronous-unwind-tables'],
    # Lazy binding is not safe in a signal handler.
    link_args: ['-Wl,-z,now,-z,nodelete,--version-script=' + meson.current_source_dir() / 'src/unwinder/versions.map'],
    link_depends: 'src/unwinder/versions.map',
    soversion: 1,
    install: true,
  )
  # As one object, so that a program gets all of it or none, and its private names stay private.
  custom_target(
    input: unwinder.extract_all_objects(recursive: false),
    output: 'libweft-unwind.a',
    command: [find_program('packaging/make-archive'), '@OUTPUT@', '@INPUT@'],
    install: true,
    install_dir: get_option('libdir'),
  )
  install_headers('src/unwinder/weft-unwind.h')
  install_man('packaging/weft-unwind.3')
  import('pkgconfig').generate(
    name: 'weft-unwind',
    description: 'A stack unwinder that takes no locks',
    # Most programs name none of its symbols themselves, so the linker would leave it out. With -static, gcc would leave
    # out the index of unwind entries, and the program would register each of them as it starts.
    libraries: [
      '-L${libdir}',
      '-Wl,--eh-frame-hdr,-u,_Unwind_RaiseException,--push-state,--no-as-needed,-lweft-unwind,--pop-state',
    ],
  )
endif

subdir('packaging')

if get_option('checks')
  subdir('tests')
endif
