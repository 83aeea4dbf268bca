# find_package(perfzone) gives the target perfzone::perfzone, wherever the wheel is installed.
if(NOT TARGET perfzone::perfzone)
  get_filename_component(_perfzone_root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(perfzone::perfzone SHARED IMPORTED)
  set_target_properties(perfzone::perfzone PROPERTIES
    IMPORTED_LOCATION "${_perfzone_root}/lib/libperfzone.so"
    INTERFACE_INCLUDE_DIRECTORIES "${_perfzone_root}/include")
  unset(_perfzone_root)
endif()
