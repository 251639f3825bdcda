subdir('heat')
subdir('library')
