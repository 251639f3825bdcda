project(
  'gpurun',
  ['c', 'cpp'],
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.0',
  default_options: [
    'cpp_std=c++20',
    'c_std=gnu11',
    'warning_level=2',
    'debug=false',
    'optimization=2',
    # Headers take most of each file's time.
    'unity=on',
    'unity_size=40',
  ],
)

cpp = meson.get_compiler('cpp')
fs = import('fs')
python = find_program('python3')

add_project_arguments(
  cpp.get_supported_arguments('-Wshadow', '-Wno-missing-field-initializers', '-Wno-subobject-linkage'),
  '-DGPURUN_VERSION="@0@"'.format(meson.project_version()),
  language: 'cpp',
)

# For targets whose objects are taken one by one.
file_by_file = ['unity=off']
# For code that runs once, at a job's start: more would cost the build seconds, and save a run a millisecond.
lightly_optimized = get_option('optimization') == '2' ? ['optimization=g'] : []

private_libdir = get_option('libdir') / 'gpurun'
libexecdir = get_option('libexecdir') / 'gpurun'

subdir('dependencies')
subdir('src')
subdir('configs')
subdir('launcher')
subdir('docs')
subdir('packaging')

if get_option('tests') and not meson.is_subproject()
  subdir('examples')
  subdir('bench')
  subdir('tests')
endif
