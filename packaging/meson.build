prefix = get_option('prefix')
libdir = get_option('libdir')
moduledir = get_option('datadir') / 'gpurun/modulefiles/gpurun'

# Installed files name each other by relative paths, so that the prefix can be moved.
relative_path = [python, '-c', 'import os, sys; print(os.path.relpath(*sys.argv[1:]), end="")']
includedir_from_libdir = run_command(relative_path, prefix / get_option('includedir'), prefix / libdir, check: true).stdout()

# Under /usr the paths are spelled out, so that pkg-config knows them for the system's and leaves them out. A -L for
# them would put the system's MPI before that of the compiler wrapper.
is_system = prefix == '/usr'
package_values = {
  'version': meson.project_version(),
  'soversion': api_soversion,
  'prefix': prefix,
  'bindir': get_option('bindir'),
  'libdir': libdir,
  'includedir_from_libdir': includedir_from_libdir,
  'prefix_from_moduledir': run_command(relative_path, prefix, prefix / moduledir, check: true).stdout(),
  'pc_libdir': is_system ? prefix / libdir : '${pcfiledir}/..',
  'pc_includedir': is_system ? prefix / get_option('includedir') : '${libdir}' / includedir_from_libdir,
  'pc_rpath': is_system ? '' : '-Wl,-rpath,${libdir}',
  'fortran_compiler': has_fortran ? '@0@ @1@'.format(fs.name(fortran.cmd_array()[-1]), fortran.version()) : '',
}

package_files = {
  'pkgconfig': ['gpurun.pc', 'gpurun-intercept.pc'] + (has_fortran ? ['gpurun-fortran.pc'] : []),
  'cmake/gpurun': ['gpurunConfig.cmake', 'gpurunConfigVersion.cmake'],
}
foreach folder, names : package_files
  foreach name : names
    configure_file(input: name + '.in', output: name, configuration: package_values, install_dir: libdir / folder)
  endforeach
endforeach
configure_file(input: 'modulefile.in', output: meson.project_version(), configuration: package_values, install_dir: moduledir)

install_data('../LICENSE', install_dir: get_option('datadir') / 'doc/gpurun', rename: 'copyright')
install_subdir('../examples/library', install_dir: get_option('datadir') / 'doc/gpurun/examples', exclude_files: 'meson.build')
