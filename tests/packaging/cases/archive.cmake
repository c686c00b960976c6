# find_package, from CPack's archive, as on a machine where xsimd has to be downloaded.
cmake_minimum_required(VERSION 3.21)
include(${CMAKE_CURRENT_LIST_DIR}/../steps.cmake)

# A copy of this build's xsimd stands in for the download.
set(download ${WORK}/xsimd)
find_path(headers xsimd/xsimd.hpp PATHS ${XSIMD_HEADERS} NO_DEFAULT_PATH REQUIRED)
file(COPY ${headers}/xsimd DESTINATION ${download}/include NO_SOURCE_PERMISSIONS)
file(TOUCH ${download}/LICENSE)

set(no_xsimd -DCMAKE_DISABLE_FIND_PACKAGE_xsimd=ON)
configure_bitmill(${no_xsimd} -DFETCHCONTENT_SOURCE_DIR_XSIMD=${download})
run(${CMAKE_CPACK_COMMAND} --config bitmill_build/CPackConfig.cmake)
file(REMOVE_RECURSE ${download} ${WORK}/bitmill_build ${WORK}/_CPack_Packages)

run(${CMAKE_COMMAND} -E tar xf bitmill-${VERSION}.tar.gz)
file(RENAME ${WORK}/bitmill-${VERSION} ${prefix})
run_consumer(${consumers}/installed ${prefix}/include ${no_xsimd})

# The compiler would fall back on an xsimd among the system's headers.
if(NOT build_log MATCHES "moved prefix/include/bitmill/bundled")
  message(FATAL_ERROR "The consumer does not use the bundled xsimd:\n${build_log}")
endif()
