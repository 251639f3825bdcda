executable('time-plan', 'time_plan.cpp', dependencies: rank_dep)
