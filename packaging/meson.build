data = get_option('datadir')
install_data('weft.bash', rename: 'weft', install_dir: data / 'bash-completion/completions')
install_data('_weft', install_dir: data / 'zsh/site-functions')
install_data('../README.md', '../LICENSE', install_dir: data / 'doc/weft')
install_subdir('../docs', install_dir: data / 'doc/weft')
meson.add_install_script('install-manual', weft, get_option('mandir'))
configure_file(
  input: 'weft-watch@.service.in',
  output: 'weft-watch@.service',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  install_dir: 'lib/systemd/system',
)
