# Defines the target OnnxRuntime, from ONNXRUNTIME_ROOT or else the system's folders. Its packages differ in
# where they put the headers, and not all have a CMake config.
if(ONNXRUNTIME_ROOT)
    set(ort_search PATHS ${ONNXRUNTIME_ROOT} NO_DEFAULT_PATH)
endif()
find_path(ORT_HEADERS onnxruntime_cxx_api.h ${ort_search} NO_CACHE
    PATH_SUFFIXES include include/onnxruntime include/onnxruntime/core/session onnxruntime onnxruntime/core/session)
find_library(ORT_LIBRARY NAMES onnxruntime libonnxruntime.so.1 ${ort_search} NO_CACHE PATH_SUFFIXES lib lib64)
if(NOT ORT_HEADERS OR NOT ORT_LIBRARY)
    message(FATAL_ERROR "ONNX Runtime's headers and library were not found in '${ONNXRUNTIME_ROOT}'. Set "
        "ONNXRUNTIME_ROOT to the folder that holds its include/ and lib/, or run `make cpp`, which gets them.")
endif()

file(STRINGS ${ORT_HEADERS}/onnxruntime_c_api.h ort_version REGEX "^#define ORT_API_VERSION ")
string(REGEX MATCH "[0-9]+" ort_version "${ort_version}")
if(ort_version LESS 20)
    message(FATAL_ERROR "${ORT_HEADERS}: ONNX Runtime 1.${ort_version} is too old; use 1.20 or later.")
endif()

add_library(OnnxRuntime SHARED IMPORTED)
set_target_properties(OnnxRuntime PROPERTIES
    IMPORTED_LOCATION ${ORT_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${ORT_HEADERS})
