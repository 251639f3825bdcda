launcher_include = include_directories('.')

# The manual is generated from it too.
flag_table = files('flags/table.cpp')

launcher_sources = flag_table + files(
  'backends/backend.cpp',
  'backends/choose.cpp',
  'backends/flux.cpp',
  'backends/host_file.cpp',
  'backends/hydra.cpp',
  'backends/openmpi.cpp',
  'backends/slurm.cpp',
  'carrier.cpp',
  'command_line.cpp',
  'exec/command.cpp',
  'exec/job_folder.cpp',
  'exec/gpu_aware_env.cpp',
  'exec/mps.cpp',
  'exec/output.cpp',
  'exec/rank_environment.cpp',
  'exec/shepherd.cpp',
  'exec/framework_env.cpp',
  'exec/workers.cpp',
  'flags/lookup.cpp',
  'flags/passed_on.cpp',
  'flags/refusals.cpp',
  'flags/remedies.cpp',
  'flags/site.cpp',
  'flags/typed_line.cpp',
  'handoff.cpp',
  'hardware_copy.cpp',
  'hosts/hosts.cpp',
  'hosts/ranges.cpp',
  'hosts/reader.cpp',
  'own_flags.cpp',
  'relay/filter.cpp',
  'relay/listener.cpp',
  'relay/messages.cpp',
  'relay/sender.cpp',
  'rendezvous.cpp',
  'report.cpp',
  'slow_calls.cpp',
  'resolve.cpp',
  'run/census.cpp',
  'run/command.cpp',
  'run/direct.cpp',
  'run/host_layout.cpp',
  'run/input.cpp',
  'run/layout.cpp',
  'run/local_ranks.cpp',
  'run/programs.cpp',
  'run/supervisor.cpp',
  'self.cpp',
)
launcher_deps = [base_dep, cli11_dep, cma_dep, config_dep, job_dep, json_dep, rank_dep, retry_dep]

# Each subcommand's folder adds to those two.
subdir('config')
subdir('doctor')
subdir('plan')

# A relative path, so that an installed tree can be moved.
libdir_from_bindir = run_command(
  python,
  '-c',
  'import os, sys; print(os.path.relpath(*sys.argv[1:]))',
  get_option('prefix') / get_option('libdir'),
  get_option('prefix') / get_option('bindir'),
  check: true,
).stdout().strip()

launcher_lib = static_library(
  'launcher',
  launcher_sources,
  dependencies: launcher_deps,
  override_options: lightly_optimized,
  cpp_args: '-DGPURUN_LIBDIR_FROM_BINDIR="@0@"'.format(libdir_from_bindir),
)
launcher_dep = declare_dependency(
  link_with: launcher_lib,
  include_directories: launcher_include,
  dependencies: launcher_deps,
)

# It links neither the preloaded library nor the doctor's helpers, but cannot work without them.
gpurun_program = executable(
  'gpurun',
  'main.cpp',
  dependencies: launcher_dep,
  link_depends: [intercept_lib, doctor_helpers, application_profiles],
  install: true,
)
