configure_file(input: 'config.toml', output: 'config.toml', copy: true)

meson.add_install_script('install-default', files('config.toml'), get_option('prefix') / site_dir)
install_data('config.toml', install_dir: get_option('datadir') / 'gpurun/configs')
install_subdir('examples', install_dir: get_option('datadir') / 'gpurun/configs')
