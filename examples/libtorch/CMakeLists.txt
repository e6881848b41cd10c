cmake_minimum_required(VERSION 3.25)
project(fit LANGUAGES CXX)

find_package(samebits REQUIRED)

add_executable(fit fit.cc)
target_link_libraries(fit PRIVATE samebits::samebits)
