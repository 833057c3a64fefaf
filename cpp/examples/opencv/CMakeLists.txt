# cmake -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.18)
project(track_video LANGUAGES CXX)

find_package(Tubelet 0.1 REQUIRED)

# find_package(OpenCV) would do too, but Debian ships its config only with every module.
find_path(OPENCV_HEADERS opencv2/videoio.hpp PATH_SUFFIXES opencv4 opencv5 REQUIRED)
find_library(OPENCV_CORE opencv_core REQUIRED)
find_library(OPENCV_VIDEOIO opencv_videoio REQUIRED)

add_executable(track_video main.cpp)
target_compile_features(track_video PRIVATE cxx_std_17)
target_include_directories(track_video SYSTEM PRIVATE ${OPENCV_HEADERS})
target_link_libraries(track_video PRIVATE Tubelet::tubelet ${OPENCV_CORE} ${OPENCV_VIDEOIO})
