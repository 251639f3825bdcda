awareness_lib = static_library('awareness', 'awareness.cpp', dependencies: [base_dep, dl_dep], gnu_symbol_visibility: 'hidden')
awareness_dep = declare_dependency(link_with: awareness_lib, dependencies: [base_dep, dl_dep])

from_calls = custom_target(
  input: 'generate.py',
  output: ['served_calls.hpp', 'entries.cpp'],
  depend_files: 'calls.py',
  command: [python, '-B', '@INPUT@', '@OUTPUT@'],
)

# These libraries live in other people's programs, which may bring a C++ runtime of their own.
guest_link_args = ['-static-libstdc++', '-static-libgcc', '-Wl,--gc-sections', '-Wl,-z,nodelete']

backend_sources = files(
  'abandoned.cpp',
  'agreement.cpp',
  'all_ranks.cpp',
  'attachments.cpp',
  'backend.cpp',
  'batch.cpp',
  'channel.cpp',
  'channel_vote.cpp',
  'collective_arguments.cpp',
  'collectives.cpp',
  'communicator.cpp',
  'completion.cpp',
  'datatype.cpp',
  'deferred.cpp',
  'elements.cpp',
  'errors.cpp',
  'far_sends.cpp',
  'file_io.cpp',
  'flatten.cpp',
  'hierarchy.cpp',
  'host_buffers.cpp',
  'incoming_pieces.cpp',
  'kernel_operators.cpp',
  'late_vote.cpp',
  'lent_memory.cpp',
  'matching.cpp',
  'nccl_groups.cpp',
  'one_sided.cpp',
  'operation.cpp',
  'outgoing_pieces.cpp',
  'partitioned.cpp',
  'posted_receives.cpp',
  'receives.cpp',
  'roles.cpp',
  'runtime.cpp',
  'sends.cpp',
  'session.cpp',
  'spawn.cpp',
  'staged_call.cpp',
  'stages.cpp',
  'type_holds.cpp',
  'window_access.cpp',
  'window_sync.cpp',
  'windows.cpp',
)

bookmark = shared_library('bookmark', 'bookmark.c', name_prefix: '', install: true, install_dir: private_libdir)

backends = []
foreach abi, mpi_dep : abi_deps
  backends += shared_library(
    'backend-' + abi,
    backend_sources,
    from_calls,
    name_prefix: '',
    dependencies: [p2p_dep, coll_dep, rma_dep, awareness_dep, mpi_dep.partial_dependency(compile_args: true, includes: true)],
    gnu_symbol_visibility: 'hidden',
    link_args: [guest_link_args, '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map'],
    link_depends: ['exports.map', bookmark],
    install: true,
    install_dir: private_libdir,
  )
endforeach
