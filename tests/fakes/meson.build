subdir('cuda')
subdir('nvml')
subdir('transport')
