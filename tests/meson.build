# Only what the fuzzers explore is built again with coverage. The rest comes from the ordinary library.
covered = static_library(
  'covered',
  sources + shared_sources,
  c_args: '-fsanitize=fuzzer-no-link',
  include_directories: includes,
  dependencies: dependencies,
)

fuzzers = {
  'elf': [],
  'pool': ['-Wl,--wrap=procfs_outer_tid'],
  'trace': [],
}
foreach name, link_args : fuzzers
  executable(
    'fuzz_' + name,
    ['fuzz' / name + '.c', 'fuzz/fuzz.c', name == 'elf' ? ['fuzz/cfi.c'] : []],
    c_args: '-fsanitize=fuzzer-no-link',
    link_args: ['-fsanitize=fuzzer', link_args],
    link_with: covered,
    dependencies: weft_core,
  )
endforeach

cmocka = dependency('cmocka')
units = {
  'budget': [],
  'cfi': [],
  'codec': [],
  'containers': [],
  'estimate': [],
  'family': [],
  'forms': [],
  'grafting': [],
  'leaving': [],
  'lasting': [],
  'off_cpu': [],
  'records': [],
  'relocation': ['unit/random_code.c'],
  'stacks': ['unit/random_program.c'],
  'stretch': [],
  'text': [],
  'values': [],
  'walk': [],
}
foreach name, helpers : units
  executable('unit_' + name, ['unit' / name + '.c', helpers], dependencies: [weft_core, cmocka])
endforeach

executable('sampler', 'released/sampler.c', dependencies: weft_core)
