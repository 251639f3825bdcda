fake_script_lib = static_library('fake-script', 'script.c', gnu_symbol_visibility: 'hidden')

# The symbol versions are the real libraries', which gpurun's unversioned symbols have to satisfy.
fake_psm2_lib = shared_library(
  'fake-psm2',
  'psm.c',
  c_args: ['-DEP_OPEN=psm2_ep_open', '-DEP_CLOSE=psm2_ep_close', '-DDEVICE="/dev/hfi1_0"', '-DBUSY_OR_ABSENT=23'],
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'psm2.map',
  link_with: fake_script_lib,
)
fake_psm_lib = shared_library(
  'fake-psm',
  'psm.c',
  c_args: ['-DEP_OPEN=psm_ep_open', '-DEP_CLOSE=psm_ep_close', '-DDEVICE="/dev/ipath"', '-DBUSY_OR_ABSENT=21'],
  link_with: fake_script_lib,
)
fake_ucx_lib = shared_library(
  'fake-ucx',
  'ucx.c',
  c_args: '-Wno-unused-parameter',
  dependencies: transport_headers_dep,
  link_with: fake_script_lib,
)
fake_libfabric_lib = shared_library(
  'fake-fabric',
  'libfabric.c',
  c_args: ['-Wno-unused-parameter', '-fno-optimize-sibling-calls'],
  dependencies: transport_headers_dep,
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'libfabric.map',
  link_with: [fake_script_lib, fake_psm2_lib],
)
shared_library('fake-devices', 'devices.c')
