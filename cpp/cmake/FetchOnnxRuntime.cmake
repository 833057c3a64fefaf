# cmake -DPYTHON=.venv/bin/python -DOUT=build/onnxruntime -P FetchOnnxRuntime.cmake
#
# Makes an ONNXRUNTIME_ROOT. The library is that of Python's wheel, so both hosts compute alike. The wheel has no
# headers, so they come from conda-forge: those of the oldest version that Tubelet supports, since later
# libraries serve its interface too. They are the same for every processor.
cmake_minimum_required(VERSION 3.21)

set(package onnxruntime-cpp-1.20.1-h641f3bf_0_cpu)
set(checksum 7f922be30f5aa09c14ca836f69dc31114d20fbcc44271eb7b4ee4a73c3693541)
set(mend "name your own ONNX Runtime with `make cpp ONNXRUNTIME=FOLDER`")
get_filename_component(OUT ${OUT} ABSOLUTE)

if(NOT EXISTS ${OUT}/include)
    set(url https://conda.anaconda.org/conda-forge/linux-64/${package}.conda)
    set(scratch ${OUT}/download)
    message(STATUS "Downloading ${url}")
    file(DOWNLOAD ${url} ${scratch}/package.zip TLS_VERIFY ON INACTIVITY_TIMEOUT 60 STATUS status)
    file(SHA256 ${scratch}/package.zip found)
    if(NOT found STREQUAL checksum)
        list(GET status 1 cause)
        message(FATAL_ERROR "${url}: what came does not match its pinned checksum (${cause}); try again, or ${mend}.")
    endif()
    file(ARCHIVE_EXTRACT INPUT ${scratch}/package.zip DESTINATION ${scratch})
    file(ARCHIVE_EXTRACT INPUT ${scratch}/pkg-${package}.tar.zst DESTINATION ${scratch} PATTERNS "include/*")
    file(RENAME ${scratch}/include/onnxruntime/core/session ${OUT}/include)
    file(REMOVE_RECURSE ${scratch})
endif()

execute_process(
    COMMAND ${PYTHON} -c "import importlib.util as u; print(*u.find_spec('onnxruntime').submodule_search_locations)"
    OUTPUT_VARIABLE wheel OUTPUT_STRIP_TRAILING_WHITESPACE)
file(GLOB library ${wheel}/capi/libonnxruntime.so.1*)
if(NOT library)
    message(FATAL_ERROR "${PYTHON}: has no onnxruntime wheel with a shared library; install one, or ${mend}.")
endif()
list(GET library -1 library)
file(GLOB providers ${wheel}/capi/libonnxruntime_providers_*.so)
file(COPY ${providers} ${wheel}/LICENSE ${wheel}/ThirdPartyNotices.txt DESTINATION ${OUT}/lib)
file(COPY_FILE ${library} ${OUT}/lib/libonnxruntime.so.1 ONLY_IF_DIFFERENT)
