# Another project that uses the installed package, to build the examples that the docs show.
cmake_minimum_required(VERSION 3.22)
project(consumer CXX)
find_package(loadcombine REQUIRED)
add_subdirectory(../../../examples examples)
