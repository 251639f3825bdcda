dl_dep = dependency('dl')
threads_dep = dependency('threads')
hwloc_dep = dependency('hwloc', version: '>=2.4', include_type: 'system')
cli11_dep = dependency('CLI11', include_type: 'system')
json_dep = dependency('nlohmann_json', include_type: 'system')

# Later releases of g++ than 12.2 see overflows that are not there in fmt 9.
fmt = dependency('fmt', include_type: 'system')
fmt_is_misread = cpp.get_id() == 'gcc' and cpp.version().version_compare('>=12.3') and fmt.version().version_compare('<10')

# Both come from their headers, so that the preloaded library and an installed tree need neither at run time. Their
# package files' flags would ask for the shared libraries.
header_flags = {}
foreach name : ['fmt', 'tomlplusplus']
  folder = dependency(name).get_variable(pkgconfig: 'includedir', default_value: '/usr/include')
  header_flags += {name: folder == '/usr/include' ? [] : ['-isystem', folder]}
endforeach
fmt_headers_dep = declare_dependency(
  compile_args: ['-UFMT_SHARED'] + header_flags['fmt'] + (fmt_is_misread ? ['-Wno-array-bounds', '-Wno-stringop-overflow'] : []),
)
fmt_lib = static_library(
  'fmt',
  'fmt.cpp',
  dependencies: fmt_headers_dep,
  override_options: ['optimization=0'],
  gnu_symbol_visibility: 'hidden',
)
fmt_dep = declare_dependency(link_with: fmt_lib, dependencies: fmt_headers_dep)
toml_dep = declare_dependency(
  compile_args: ['-UTOML_HEADER_ONLY', '-DTOML_HEADER_ONLY=1', '-UTOML_SHARED_LIB'] + header_flags['tomlplusplus'],
)

# One entry for each MPI ABI. Only test programs link these; gpurun itself takes the headers.
mpi_deps = {}
foreach abi, package : {'openmpi': 'ompi-c', 'mpich': 'mpich'}
  found = dependency(package, include_type: 'system', required: get_option(abi))
  if found.found()
    mpi_deps += {abi: declare_dependency(dependencies: found, compile_args: ['-DOMPI_SKIP_MPICXX', '-DMPICH_SKIP_MPICXX'])}
  endif
endforeach
if mpi_deps.keys().length() == 0
  error('pkg-config finds neither Open MPI (ompi-c) nor MPICH (mpich). Run scripts/setup, or set PKG_CONFIG_PATH.')
endif

# Those and the standard ABI, which has no package file. The last prefix is where scripts/setup puts an MPI with it.
abi_deps = mpi_deps
standard_prefixes = [get_option('standard_prefix')]
if standard_prefixes == ['']
  standard_prefixes = 'mpich' in mpi_deps ? [dependency('mpich').get_variable(pkgconfig: 'prefix')] : []
  standard_prefixes += meson.project_source_root() / '.tools/mpich5'
endif
foreach place : get_option('standard').disabled() ? [] : standard_prefixes
  flags = ['-DMPI_ABI'] + (place == '/usr' ? [] : ['-isystem', place / 'include'])
  if fs.is_file(place / 'lib/libmpi_abi.so') and cpp.has_header_symbol('mpi.h', 'MPI_ABI_VERSION', args: flags)
    abi_deps += {
      'standard': declare_dependency(
        compile_args: flags,
        link_args: [place / 'lib/libmpi_abi.so', '-Wl,-rpath,' + place / 'lib'],
      ),
    }
    break
  endif
endforeach
get_option('standard').require(
  'standard' in abi_deps,
  error_message: 'no MPI with the standard ABI is found. Run scripts/setup, or pass -Dstandard_prefix=FOLDER.',
)

toolkit = get_option('toolkit')
# The last is where scripts/setup puts one.
usual_nvccs = ['nvcc', '/usr/local/cuda/bin/nvcc', meson.project_source_root() / '.tools/cuda/bin/nvcc']
nvcc = find_program(toolkit == '' ? usual_nvccs : toolkit / 'bin/nvcc', required: false)
if not nvcc.found()
  error('The CUDA Toolkit is needed to move device buffers. Run scripts/setup, or pass -Dtoolkit=FOLDER.')
endif
if toolkit == ''
  toolkit = fs.parent(fs.parent(nvcc.full_path()))
endif
# conda-forge's toolkit keeps its headers and libraries apart from nvcc.
cuda_target = toolkit / 'targets' / host_machine.cpu_family() + '-linux'
cuda_root = not fs.exists(toolkit / 'include/cuda.h') and fs.is_dir(cuda_target) ? cuda_target : toolkit
# The driver is loaded at run time, so headers are all that is used.
cuda_headers_dep = declare_dependency(compile_args: cuda_root == '/usr' ? [] : ['-isystem', cuda_root / 'include'])

# Machine code for the first GPU of each generation runs on the rest of it, and PTX serves later generations. The
# kernels need __grid_constant__, which came with sm_70.
known_codes = run_command(nvcc, '--list-gpu-code', check: true).stdout().split()
generations = {}
foreach code : known_codes
  number = code.substring(3).to_int()
  generation = (number / 10).to_string()
  if number >= 70 and number < generations.get(generation, number + 1)
    generations += {generation: number}
  endif
endforeach
if get_option('gpu_architectures').length() > 0
  generations = {}
  foreach name : get_option('gpu_architectures')
    if 'sm_' + name not in known_codes or name.to_int() < 70
      error('gpu_architectures has "@0@". Give numbers from 70 on that `nvcc --list-gpu-code` shows.'.format(name))
    endif
    generations += {name: name.to_int()}
  endforeach
endif
nvcc_args = ['-Wno-deprecated-gpu-targets', meson.get_external_property('nvcc_args', [])]
nvcc_args += get_option('werror') ? ['--Werror=all-warnings'] : []
# The kernels use nothing of the later GPUs, so all come from the oldest's PTX, which takes a third of the time.
oldest = 0
foreach generation, number : generations
  nvcc_args += '--gpu-code=sm_@0@'.format(number)
  oldest = oldest == 0 or number < oldest ? number : oldest
endforeach
nvcc_args += ['--gpu-architecture=compute_@0@'.format(oldest), '--gpu-code=compute_@0@'.format(oldest)]
