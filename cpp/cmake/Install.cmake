# The installed package: library, headers, CMake config and pkg-config file. It may be moved as a whole.
include(CMakePackageConfigHelpers)

if(TUBELET_INSTALL_ONNXRUNTIME)
    cmake_path(GET ORT_LIBRARY PARENT_PATH ort_folder)
    file(GLOB ort_files ${ort_folder}/libonnxruntime*.so* ${ort_folder}/LICENSE ${ort_folder}/ThirdPartyNotices.txt)
    install(FILES ${ort_files} DESTINATION ${CMAKE_INSTALL_LIBDIR}/tubelet)
    set_target_properties(tubelet PROPERTIES INSTALL_RPATH "$ORIGIN/tubelet")
else()
    set_target_properties(tubelet PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Tubelet)
install(TARGETS tubelet EXPORT Tubelet)
install(EXPORT Tubelet NAMESPACE Tubelet:: FILE TubeletConfig.cmake DESTINATION ${config_folder})
write_basic_package_version_file(TubeletConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/TubeletConfigVersion.cmake DESTINATION ${config_folder})

file(RELATIVE_PATH headers_from_libraries ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/tubelet.pc.in tubelet.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tubelet.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
