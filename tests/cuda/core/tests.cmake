bitmill_cuda_tests(front_test.cpp
                   EMULATED machines_test.cpp planted_bugs_test.cpp planted_pipelines_test.cpp
                   DEVICE driver_test.cpp)

if(TARGET bitmill_cutlass)
  bitmill_test(bitmill_layout_tests PREFIX cute. SOURCES core/layouts_test.cpp
               LIBRARIES bitmill_cutlass CUDA::toolkit)
  # CUDA 13 moved libcu++ there, where only nvcc looks.
  list(TRANSFORM CUDAToolkit_INCLUDE_DIRS APPEND /cccl OUTPUT_VARIABLE cccl)
  target_include_directories(bitmill_layout_tests SYSTEM PRIVATE ${cccl})
  target_compile_options(bitmill_layout_tests PRIVATE -O0)
endif()

if("blocks" IN_LIST bitmill_cuda_families)
  add_executable(bitmill_emulated_quickstart ${PROJECT_SOURCE_DIR}/examples/cuda_quickstart.cpp)
  target_link_libraries(bitmill_emulated_quickstart PRIVATE bitmill_emulated)
  target_compile_options(bitmill_emulated_quickstart PRIVATE -O0)
  add_test(NAME emulated.Quickstart.Runs COMMAND bitmill_emulated_quickstart)
endif()

find_program(BITMILL_CUOBJDUMP cuobjdump HINTS ${CUDAToolkit_BIN_DIR})
find_package(Python3 3.10 QUIET)
if(BITMILL_CUDA AND BITMILL_CUOBJDUMP AND Python3_FOUND)
  cmake_path(GET BITMILL_CUOBJDUMP PARENT_PATH tools)
  set(check ${CMAKE_COMMAND} -E env PATH=${tools}:$ENV{PATH}
            ${Python3_EXECUTABLE} ${PROJECT_SOURCE_DIR}/tools/check_sass.py)
  list(TRANSFORM bitmill_cuda_families REPLACE ".+" ${PROJECT_SOURCE_DIR}/cuda/\\0/opcodes.txt
       OUTPUT_VARIABLE rules)
  if(TARGET bitmill_cuda_wgmma)
    get_target_property(files bitmill_cuda_wgmma SOURCES)
    list(TRANSFORM files REPLACE "(.+)[.]cu$" ${PROJECT_SOURCE_DIR}/cuda/\\1_opcodes.txt)
    list(APPEND rules ${files})
  endif()
  add_test(NAME sass.KernelsAreAsMeant COMMAND ${check} $<TARGET_FILE:bitmill_cuda> ${rules})

  add_library(bitmill_bad_kernels STATIC core/bad_kernels.cu)
  set_target_properties(bitmill_bad_kernels PROPERTIES CUDA_ARCHITECTURES 120-real)
  add_test(NAME sass.FindsPlantedFaults COMMAND ${check} $<TARGET_FILE:bitmill_bad_kernels>
                                                ${CMAKE_CURRENT_LIST_DIR}/bad_opcodes.txt)
  set_tests_properties(sass.FindsPlantedFaults PROPERTIES PASS_REGULAR_EXPRESSION "2 rules, 5 faults")
endif()
