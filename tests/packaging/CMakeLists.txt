# Each script in cases/ takes one way of getting bitmill, and builds and runs a program of
# consumers/ with it. None uses the network.
get_property(multi_config GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
if(NOT CMAKE_SYSTEM_NAME STREQUAL Linux OR CMAKE_CROSSCOMPILING OR multi_config)
  return()
endif()

# packaging_test(<name> <script of cases/> [<program that it needs>])
function(packaging_test name script)
  add_test(NAME Packaging.${name}
           COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DBUILD=${PROJECT_BINARY_DIR}
                   -DWORK=${CMAKE_CURRENT_BINARY_DIR}/${script} -DVERSION=${PROJECT_VERSION}
                   -DGENERATOR=${CMAKE_GENERATOR} -DMAKE=${CMAKE_MAKE_PROGRAM}
                   -DCXX=${CMAKE_CXX_COMPILER} -DCUDA_TOOLS=${CUDAToolkit_BIN_DIR}
                   -DXSIMD_PACKAGE=${xsimd_DIR} -DXSIMD_DOWNLOAD=${bitmill_fetched_xsimd}
                   "-DCHOICES=${bitmill_choices}" "-DXSIMD_HEADERS=${bitmill_xsimd_headers}"
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/cases/${script}.cmake)
  set_tests_properties(Packaging.${name} PROPERTIES LABELS packaging)
  if(ARGN)
    find_program(found ${ARGN} NO_CACHE)
    if(NOT found)
      set_tests_properties(Packaging.${name} PROPERTIES DISABLED ON)
    endif()
  endif()
endfunction()

packaging_test(MovedPrefix moved_prefix)
packaging_test(ArchiveWithBundledXsimd archive)
packaging_test(FetchContent fetch_content git)
packaging_test(Submodule submodule git)
packaging_test(BareIncludePath include_path)
packaging_test(PkgConfig pkg_config pkg-config)
packaging_test(SaysWhatIsMissing refusals)

# These install this build's own libraries, which take minutes to compile. Instrumented ones would
# not link into a plain program.
if(BITMILL_INSTALL AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize|--coverage")
  packaging_test(CompiledComponent compiled_component pkg-config)
  packaging_test(CComponent c_component)
  packaging_test(CPkgConfig c_pkg_config pkg-config)
  if(BITMILL_CUDA)
    packaging_test(CudaComponent cuda_component)
  endif()
endif()
