# find_package(perfzone) gives these targets, wherever the package is installed:
#   perfzone::perfzone  the shared library
#   perfzone::static    the static one, so that the program needs no file of perfzone's to run
if(NOT TARGET perfzone::perfzone)
  get_filename_component(_perfzone_root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

  add_library(perfzone::perfzone SHARED IMPORTED)
  set_target_properties(perfzone::perfzone PROPERTIES
    IMPORTED_LOCATION "${_perfzone_root}/lib/libperfzone.so"
    IMPORTED_SONAME libperfzone.so
    INTERFACE_INCLUDE_DIRECTORIES "${_perfzone_root}/include")
  # `cmake --install` removes the run path that CMake adds, and the loader would not find the library
  # by itself. This one stays, unless the project wants no run paths.
  if(NOT CMAKE_SKIP_RPATH AND NOT CMAKE_SKIP_INSTALL_RPATH)
    set_property(TARGET perfzone::perfzone PROPERTY INTERFACE_LINK_OPTIONS
      "LINKER:-rpath,${_perfzone_root}/lib")
  endif()

  add_library(perfzone::static STATIC IMPORTED)
  set_target_properties(perfzone::static PROPERTIES
    IMPORTED_LOCATION "${_perfzone_root}/lib/libperfzone.a"
    INTERFACE_INCLUDE_DIRECTORIES "${_perfzone_root}/include"
    INTERFACE_LINK_LIBRARIES "pthread;dl")

  unset(_perfzone_root)
endif()
