# The table alone, which is all that the preloaded library may link.
settings_lib = static_library(
  'settings',
  files('entries.cpp', 'spelling.cpp', 'table.cpp', 'value.cpp'),
  dependencies: base_dep,
  override_options: lightly_optimized,
  gnu_symbol_visibility: 'hidden',
)
settings_dep = declare_dependency(link_with: settings_lib, dependencies: base_dep)

# Folders inside the prefix move with it, so the code also gets the way there from the command and the library.
site_dir = get_option('sysconfdir') / 'gpurun'
profiles_dir = get_option('datadir') / 'gpurun/profiles'
site_dir_args = [
  '-DGPURUN_SITE_DIR="@0@"'.format(get_option('prefix') / site_dir),
  '-DGPURUN_SITE_DIR_IN_PREFIX="@0@"'.format(site_dir),
  '-DGPURUN_PROFILES_DIR="@0@"'.format(profiles_dir),
]
foreach folder : ['bindir', 'libdir']
  way = ''
  foreach part : get_option(folder).split('/')
    way += '../'
  endforeach
  site_dir_args += '-DGPURUN_PREFIX_FROM_@0@="@1@"'.format(folder.to_upper(), way)
endforeach

config_lib = static_library(
  'config',
  files('document.cpp', 'files.cpp', 'layers.cpp', 'names.cpp', 'profile.cpp', 'resolve.cpp'),
  cpp_args: site_dir_args,
  dependencies: [settings_dep, dl_dep, json_dep, toml_dep],
  override_options: lightly_optimized,
  gnu_symbol_visibility: 'hidden',
)
config_dep = declare_dependency(link_with: config_lib, dependencies: settings_dep)
