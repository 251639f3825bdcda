kernel_image = custom_target(
  input: 'kernels.cu',
  output: 'kernels.fatbin',
  depend_files: ['../kernel_bodies.hpp', '../reduction.hpp'],
  command: [
    # Fused products would give other bits than the CPU's.
    nvcc, '-fatbin', '-std=c++17', '-fmad=false', nvcc_args, '-Xfatbin=-compress-all',
    '-I', meson.current_source_dir() / '../..', '@INPUT@', '-o', '@OUTPUT@',
  ],
)

cuda_sources = files(
  'context.cpp',
  'driver.cpp',
  'driver_event.cpp',
  'finish_flag.cpp',
  'ipc.cpp',
  'kernel.cpp',
  'kernels.cpp',
  'peer_check.cpp',
  'pinned_pool.cpp',
  'revocable_launch.cpp',
  'side_stream.cpp',
)
cuda_sources += custom_target(
  input: ['embed.py', kernel_image],
  output: 'kernel_image.c',
  command: [python, '@INPUT@', '@OUTPUT@'],
)
