cmake_minimum_required(VERSION 3.21)
project(Tubelet VERSION 0.1.0 DESCRIPTION "Find and follow objects in video" LANGUAGES CXX)

set(ONNXRUNTIME_ROOT "" CACHE PATH "ONNX Runtime 1.20 or later: the folder that holds its include/ and lib/")
option(TUBELET_INSTALL_ONNXRUNTIME "Install a private copy of ONNX Runtime with the library" OFF)
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
endif()

include(GNUInstallDirs)
include(cmake/FindOnnxRuntime.cmake)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(Threads REQUIRED)

# Both hosts read a format 1 bundle through the same changes, which are data.
set(format1 ${PROJECT_SOURCE_DIR}/../tubelet/bundles/format1.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${format1})
file(READ ${format1} format1_text)
file(CONFIGURE OUTPUT generated/format1.inc CONTENT "R\"json(@format1_text@)json\"\n" @ONLY)

add_library(tubelet SHARED
    src/api.cpp src/bundle.cpp src/clip.cpp src/detection_source.cpp src/engine.cpp src/image.cpp src/inputs.cpp
    src/live.cpp src/manifest.cpp src/migration.cpp src/options.cpp src/providers.cpp src/stream.cpp src/tensor.cpp)
add_library(Tubelet::tubelet ALIAS tubelet)
target_include_directories(tubelet PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_include_directories(tubelet PRIVATE ${PROJECT_BINARY_DIR}/generated)
target_compile_definitions(tubelet PRIVATE TUBELET_VERSION="${PROJECT_VERSION}")
target_compile_options(tubelet PRIVATE -Wall -Wextra -Wpedantic -Wshadow -Wconversion -fno-semantic-interposition)
target_link_libraries(tubelet PRIVATE OnnxRuntime nlohmann_json::nlohmann_json OpenSSL::Crypto Threads::Threads)
target_link_options(tubelet PRIVATE "LINKER:--version-script=${PROJECT_SOURCE_DIR}/src/exports.map")
set_target_properties(tubelet PROPERTIES
    CXX_STANDARD 17 CXX_EXTENSIONS OFF
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
    PUBLIC_HEADER "include/tubelet.h;include/tubelet.hpp"
    LINK_DEPENDS ${PROJECT_SOURCE_DIR}/src/exports.map
    UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0) # the large headers are then compiled once

include(cmake/Install.cmake)

if(PROJECT_IS_TOP_LEVEL)
    foreach(tool replay timing) # for the tests and the benchmark
        add_executable(${tool} EXCLUDE_FROM_ALL tools/${tool}.cpp)
        target_compile_features(${tool} PRIVATE cxx_std_17)
        target_compile_options(${tool} PRIVATE -Wall -Wextra -Wpedantic -Wshadow)
        target_link_libraries(${tool} PRIVATE tubelet Threads::Threads)
    endforeach()
endif()
