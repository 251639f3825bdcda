subdir('hardware')
subdir('job')
subdir('memory')
