subdir('buffers')
subdir('launch')
subdir('placement')
subdir('retry')
