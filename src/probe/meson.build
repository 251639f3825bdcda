subdir('hardware')
subdir('job')
