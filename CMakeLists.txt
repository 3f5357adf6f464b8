cmake_minimum_required(VERSION 3.24)

# The kernels use vector extensions that MSVC lacks, and MinGW's GCC does not align the stack for AVX2.
if((CMAKE_HOST_WIN32 OR CMAKE_SYSTEM_NAME STREQUAL Windows) AND NOT CMAKE_C_COMPILER)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "import pathlib, ziglang; print(pathlib.Path(ziglang.__file__).parent.as_posix())"
    OUTPUT_VARIABLE zig_dir OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  file(GLOB zig ${zig_dir}/zig ${zig_dir}/zig.exe)
  # Without a target it would build for this very CPU.
  set(CMAKE_C_COMPILER ${zig} cc -target x86_64-windows-gnu)
  set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
endif()

project(rigloop LANGUAGES C)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module NumPy)
if(WIN32)
  add_compile_definitions(MS_WIN64) # Python's header sets it only for MSVC
endif()

set(source_dir ${CMAKE_CURRENT_SOURCE_DIR}/kernels/rigloop_kernels)

# Builds one Cython module once for each instruction set that is named after it.
function(add_kernel module)
  set(c_file ${CMAKE_CURRENT_BINARY_DIR}/${module}.c)
  add_custom_command(
    OUTPUT ${c_file}
    COMMAND Python::Interpreter -m cython -3 --depfile ${source_dir}/${module}.pyx -o ${c_file}
            -X boundscheck=False,wraparound=False,cdivision=True,initializedcheck=False
    DEPENDS ${source_dir}/${module}.pyx
    DEPFILE ${c_file}.dep)
  add_custom_target(${module}_source DEPENDS ${c_file})
  foreach(isa ${ARGN})
    set(target ${module}_${isa})
    python_add_library(${target} MODULE ${c_file})
    add_dependencies(${target} ${module}_source)
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${module} LIBRARY_OUTPUT_DIRECTORY ${isa})
    target_link_libraries(${target} PRIVATE Python::NumPy)
    target_include_directories(${target} PRIVATE ${source_dir})
    target_compile_definitions(${target} PRIVATE NPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION)
    # Loops with comparisons or square roots vectorise only without errno and traps.
    target_compile_options(${target} PRIVATE -O3 -fno-math-errno -fno-trapping-math -Wall)
    if(isa STREQUAL avx2)
      target_compile_options(${target} PRIVATE -mavx2 -mfma)
    endif()
    install(TARGETS ${target} DESTINATION rigloop_kernels/${isa})
  endforeach()
endfunction()

set(instruction_sets baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND instruction_sets avx2)
endif()

file(GLOB kernels CONFIGURE_DEPENDS ${source_dir}/*.pyx)
foreach(kernel ${kernels})
  get_filename_component(module ${kernel} NAME_WE)
  if(module STREQUAL cpu)
    add_kernel(cpu baseline)
  else()
    add_kernel(${module} ${instruction_sets})
  endif()
endforeach()
