cmake_minimum_required(VERSION 3.26)
# pip passes the version and the type of build. CMake can also be run by itself, for the C library.
if(NOT DEFINED SKBUILD_PROJECT_VERSION)
  file(STRINGS pyproject.toml version_line REGEX "^version = ")
  string(REGEX MATCH "[0-9][^\"]*" SKBUILD_PROJECT_VERSION "${version_line}")
endif()
set(CMAKE_BUILD_TYPE Release CACHE STRING "The type of build, such as Release or Debug")
project(perfzone LANGUAGES C)

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "perfzone runs on Linux only")
endif()

option(PERFZONE_WERROR "Treat warnings as errors" OFF)
option(PERFZONE_PYTHON "Build the CPython extensions as well as the library" ON)
option(PERFZONE_PUBLIC_API_ONLY "Use none of CPython's internals, as on an unknown version" OFF)
set(PERFZONE_SANITIZE "" CACHE STRING "A value for -fsanitize, such as address,undefined")

include(CheckCCompilerFlag)
include(CheckIncludeFile)
include(CheckSymbolExists)

check_include_file(linux/perf_event.h HAS_KERNEL_HEADERS)
if(NOT HAS_KERNEL_HEADERS)
  unset(HAS_KERNEL_HEADERS CACHE) # The next attempt must look again.
  message(FATAL_ERROR "perfzone needs the kernel's headers. Install linux-headers on Alpine, "
                      "linux-libc-dev on Debian, or kernel-headers on Red Hat.")
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
include_directories(native native/include)
add_compile_definitions(_GNU_SOURCE=1 PZ_VERSION="${SKBUILD_PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wstrict-prototypes -fno-plt
                    -fno-strict-aliasing $<$<BOOL:${PERFZONE_WERROR}>:-Werror>)
# A square root is then one instruction, and a static program need not link with libm.
add_compile_options(-fno-math-errno)
# Binding a symbol on first use would cost page faults inside somebody's zone.
add_link_options(LINKER:-z,now)
if(PERFZONE_SANITIZE)
  add_compile_options(-fsanitize=${PERFZONE_SANITIZE} -fno-sanitize-recover=all -g
                      -fno-omit-frame-pointer $<$<C_COMPILER_ID:GNU>:-Wno-tsan>)
  add_link_options(-fsanitize=${PERFZONE_SANITIZE})
endif()

# Intel's Skylake cores decode a jump that touches a 32-byte boundary afresh every time.
set(branch_padding -mbranches-within-32B-boundaries)
if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
  set(branch_padding -Wa,${branch_padding})
endif()
check_c_compiler_flag("-Werror ${branch_padding}" HAS_BRANCH_PADDING)
if(HAS_BRANCH_PADDING)
  add_compile_options(${branch_padding})
endif()

function(sources_in variable)
  list(TRANSFORM ARGN REPLACE ".+" "native/\\0/*.c")
  file(GLOB found CONFIGURE_DEPENDS ${ARGN})
  set(${variable} ${found} PARENT_SCOPE)
endfunction()

sources_in(common_sources format support events allocations counters replay statistics)
add_library(common STATIC ${common_sources})
find_package(Threads REQUIRED)
target_link_libraries(common PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

# The recorder's layers, lowest first. Each uses only itself and those before it.
sources_in(record_sources record/base record/storage record/meters record/buffer record/timing
           record/threads record/calls record/control)
sources_in(interface_sources api hooks)
list(APPEND interface_sources native/export/chrome.c) # for pz_frames_trace
add_library(perfzone SHARED ${record_sources} ${interface_sources})
target_link_libraries(perfzone PRIVATE common)
# Threads run the library's code as they exit, so it must outlive a dlclose().
target_link_options(perfzone PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic-functions)

# TLS descriptors are nearly as fast as initial-exec, which can make dlopen() fail. Before glibc
# 2.40 their slow path clobbers vector registers on x86-64, so the callers keep nothing in those.
check_c_compiler_flag("-mtls-dialect=gnu2 -mgeneral-regs-only" HAS_TLS_DESCRIPTORS)
if(HAS_TLS_DESCRIPTORS AND NOT PERFZONE_SANITIZE)
  # Without those registers, GCC 10 refuses glibc's inline atof(), which __NO_INLINE__ leaves out.
  set_source_files_properties(${record_sources} PROPERTIES
                              COMPILE_OPTIONS "-mtls-dialect=gnu2;-mgeneral-regs-only"
                              COMPILE_DEFINITIONS __NO_INLINE__)
  set_source_files_properties(native/allocations/hooks.c PROPERTIES
                              COMPILE_OPTIONS "-mtls-dialect=gnu2;-mgeneral-regs-only")
endif()

# A program linked with -static takes libperfzone.a. That holds a single object, as the linker would
# otherwise leave out the constructor, which nothing refers to.
add_custom_command(OUTPUT whole_library.o
                   COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -o whole_library.o
                           $<TARGET_OBJECTS:perfzone> $<TARGET_FILE:common>
                   DEPENDS perfzone common COMMAND_EXPAND_LISTS VERBATIM)
add_library(perfzone_static STATIC whole_library.o)
set_target_properties(perfzone_static PROPERTIES OUTPUT_NAME perfzone LINKER_LANGUAGE C)
install(TARGETS perfzone_static ARCHIVE DESTINATION perfzone/lib)

# This library takes the place of dlsym(), and finds the real one with dlvsym(), which musl lacks.
check_symbol_exists(__GLIBC__ features.h HAS_GLIBC)
if(HAS_GLIBC)
  add_library(perfzone_iree SHARED native/iree/preload.c)
  target_link_libraries(perfzone_iree PRIVATE perfzone ${CMAKE_DL_LIBS})
  set_target_properties(perfzone_iree PROPERTIES INSTALL_RPATH "$ORIGIN")
  install(TARGETS perfzone_iree LIBRARY DESTINATION perfzone/lib)
endif()

# NVTX and ITT load this library by its path, and it uses whichever libperfzone.so is loaded.
sources_in(annotations_sources annotations)
add_library(perfzone_annotations SHARED ${annotations_sources})
target_link_libraries(perfzone_annotations PRIVATE perfzone common)
target_link_options(perfzone_annotations PRIVATE LINKER:-z,nodelete)
set_target_properties(perfzone_annotations PROPERTIES INSTALL_RPATH "$ORIGIN")
install(TARGETS perfzone_annotations LIBRARY DESTINATION perfzone/lib)

# Every descendant of a program loads this library, whichever C library it has. So it is not linked
# with this one, nor with a sanitizer. Before glibc 2.34, dlsym() was in libdl.
add_library(perfzone_malloc SHARED native/malloc/preload.c native/allocations/tally.c)
target_compile_options(perfzone_malloc PRIVATE -ftls-model=initial-exec -fno-builtin
                       -fno-stack-protector -fno-sanitize=all)
target_link_options(perfzone_malloc PRIVATE -nostdlib -fno-sanitize=all)
target_link_libraries(perfzone_malloc PRIVATE gcc)
if(HAS_GLIBC)
  target_link_libraries(perfzone_malloc PRIVATE -Wl,--no-as-needed -l:libdl.so.2)
endif()
install(TARGETS perfzone_malloc LIBRARY DESTINATION perfzone/lib)

sources_in(sampler_sources sampler)
add_executable(perfzone-sampler ${sampler_sources})
target_link_libraries(perfzone-sampler PRIVATE common)
install(TARGETS perfzone-sampler RUNTIME DESTINATION perfzone/lib)

include(CMakePackageConfigHelpers)
foreach(package perfzone perfzone-static)
  configure_file(native/package/${package}.pc.in ${package}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${package}.pc DESTINATION perfzone/lib/pkgconfig)
endforeach()
write_basic_package_version_file(perfzoneConfigVersion.cmake VERSION ${SKBUILD_PROJECT_VERSION}
                                 COMPATIBILITY AnyNewerVersion)
install(TARGETS perfzone LIBRARY DESTINATION perfzone/lib)
install(DIRECTORY native/include DESTINATION perfzone)
install(FILES native/package/perfzoneConfig.cmake ${PROJECT_BINARY_DIR}/perfzoneConfigVersion.cmake
        DESTINATION perfzone/lib/cmake/perfzone)

if(PERFZONE_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  add_compile_definitions(PY_SSIZE_T_CLEAN)
  if(PERFZONE_PUBLIC_API_ONLY)
    add_compile_definitions(PZ_PUBLIC_API_ONLY=1)
  endif()

  sources_in(marks_sources python/marks)
  python_add_library(_marks MODULE WITH_SOABI ${marks_sources})
  target_link_libraries(_marks PRIVATE perfzone common)
  set_target_properties(_marks PROPERTIES INSTALL_RPATH "$ORIGIN/lib")

  sources_in(replay_sources export slices python/replay)
  python_add_library(_replay MODULE WITH_SOABI ${replay_sources})
  target_link_libraries(_replay PRIVATE common)

  sources_in(meter_sources python/meters)
  python_add_library(_meters MODULE WITH_SOABI ${meter_sources})
  target_link_libraries(_meters PRIVATE perfzone common)
  # Only `common` uses the library's symbols here. A linker that drops the library before it gets to
  # that would give this extension its own tally of allocations and ledger of I/O.
  target_link_options(_meters PRIVATE LINKER:--no-as-needed)
  set_target_properties(_meters PROPERTIES INSTALL_RPATH "$ORIGIN/lib")

  sources_in(stacks_sources python/stacks)
  python_add_library(_perfzone_stacks MODULE WITH_SOABI ${stacks_sources})
  target_link_libraries(_perfzone_stacks PRIVATE common)

  install(TARGETS _marks _meters _replay LIBRARY DESTINATION perfzone)
  install(TARGETS _perfzone_stacks LIBRARY DESTINATION .)
  install(FILES src/perfzone/instrument/startup/perfzone.pth DESTINATION .)
  # This example is the demo, so `perfzone run -m perfzone.demo` works without a checkout.
  install(FILES examples/stdlib.py DESTINATION perfzone RENAME demo.py)
  # Python 3.18 runs no code in a .pth file. Its successor makes every start of Python slower.
  if(Python_VERSION VERSION_GREATER_EQUAL 3.18 OR PERFZONE_PUBLIC_API_ONLY)
    install(FILES src/perfzone/instrument/startup/perfzone.start
                  src/perfzone/instrument/startup/_perfzone_start.py DESTINATION .)
  endif()
endif()
