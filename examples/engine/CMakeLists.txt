# Each example checks its own result, so each is also a test.
function(bitmill_engine_example name)
  add_executable(bitmill_${name} ${name}.cpp)
  target_link_libraries(bitmill_${name} PRIVATE bitmill_own bitmill::compiled ${ARGN})
endfunction()

bitmill_engine_example(transformer_block)
add_test(NAME TransformerBlock.MatchesPlainFloats COMMAND bitmill_transformer_block)

find_package(OpenMP QUIET COMPONENTS CXX)
if(OpenMP_CXX_FOUND)
  bitmill_engine_example(openmp OpenMP::OpenMP_CXX)
  add_test(NAME OpenMp.RunsThePhases COMMAND bitmill_openmp)
  set_tests_properties(OpenMp.RunsThePhases PROPERTIES ENVIRONMENT OMP_NUM_THREADS=3)
else()
  message(STATUS "bitmill: OpenMP is not installed; skipping examples/engine/openmp.cpp")
endif()

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(MPI_CXX_FOUND AND MPIEXEC_EXECUTABLE)
  bitmill_engine_example(tensor_parallel MPI::MPI_CXX)
  add_test(NAME TensorParallel.TwoRanksMatchOneProcess
           COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 2 ${MPIEXEC_PREFLAGS}
                   $<TARGET_FILE:bitmill_tensor_parallel>)
  # Open MPI 4 and 5 in a container: as root, on any number of cores, over shared memory and
  # loopback, with no ssh and no probing of displays or devices. Other MPIs ignore all this.
  set(environment
      OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
      OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
      OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_plm_rsh_agent=false
      OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_btl_vader_single_copy_mechanism=none
      OMPI_MCA_osc=sm OMPI_MCA_oob_tcp_if_include=127.0.0.1/8 HWLOC_COMPONENTS=-gl,-opencl)
  # The expression also catches a launcher that starts two worlds of one rank.
  set_tests_properties(TensorParallel.TwoRanksMatchOneProcess PROPERTIES
                       ENVIRONMENT "${environment}" TIMEOUT 120
                       PASS_REGULAR_EXPRESSION "2 ranks agree")
else()
  message(STATUS "bitmill: MPI is not installed; skipping examples/engine/tensor_parallel.cpp")
endif()
