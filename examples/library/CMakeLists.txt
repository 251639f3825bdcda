# The examples against an installed gpurun:  cmake -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.18)
project(gpurun-examples C CXX Fortran)

find_package(gpurun 0.1 REQUIRED)
find_package(MPI REQUIRED)

add_executable(bind bind.c)
target_link_libraries(bind MPI::MPI_C gpurun::gpurun)

add_executable(guarded-sum guarded_sum.cpp)
target_compile_features(guarded-sum PRIVATE cxx_std_20)
target_link_libraries(guarded-sum MPI::MPI_CXX gpurun::gpurun)

add_executable(linked linked.f90)
target_link_libraries(linked MPI::MPI_Fortran gpurun::fortran gpurun::intercept)
