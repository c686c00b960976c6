# The library under compiler flags that users really pass, and so without ASan.

set(O0 -O0)
set(O2 -O2)
set(Ofast -O3 -ffast-math) # clang 19 deprecates the short name

# The builds for Windows and for TSan save time with -O0 alone. ASan's own kernels are not those of
# a plain -O2, so that build adds them.
set(levels O0 Ofast)
if(CMAKE_CROSSCOMPILING OR BITMILL_SANITIZE STREQUAL thread)
  set(levels O0)
elseif(BITMILL_SANITIZE)
  list(APPEND levels O2)
endif()

foreach(level ${levels})
  bitmill_test(bitmill_${level}_tests PREFIX ${level}. SOURCES cpu/known_answers_test.cpp)
  if(NOT BITMILL_SANITIZE STREQUAL thread) # TSan finds false races unless it sees the atomics
    set_target_properties(bitmill_${level}_tests PROPERTIES BITMILL_UNSANITIZED ON)
  endif()
  bitmill_repeats_sources(bitmill_${level}_tests)
  target_compile_options(bitmill_${level}_tests PRIVATE ${${level}})
  target_link_options(bitmill_${level}_tests PRIVATE ${${level}}) # -ffast-math links in flush-to-zero
endforeach()

if(levels STREQUAL "O0" OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  return()
endif()

# An epilogue's bits under flags that change the width of its vectors, and allow fused operations.
set(baseline -O0)
set(native -O3 -march=native -ffp-contract=fast)
foreach(variant baseline native)
  add_executable(bitmill_epilogue_${variant} flags/epilogue_bits.cpp)
  target_link_libraries(bitmill_epilogue_${variant} PRIVATE bitmill_own)
  target_compile_options(bitmill_epilogue_${variant} PRIVATE ${${variant}})
  set_target_properties(bitmill_epilogue_${variant} PROPERTIES BITMILL_UNSANITIZED ON)
endforeach()
bitmill_repeats_sources(bitmill_epilogue_native)
add_test(NAME MixedFlags.EpiloguesKeepTheirBits
         COMMAND ${CMAKE_COMMAND} -DFIRST=$<TARGET_FILE:bitmill_epilogue_baseline>
                 -DSECOND=$<TARGET_FILE:bitmill_epilogue_native>
                 -P ${CMAKE_CURRENT_LIST_DIR}/same_output.cmake)

# One source, built with no flag and with each of two, then linked in both orders.
foreach(variant plain avx2 avx512f)
  add_library(bitmill_with_${variant} OBJECT flags/unit.cpp)
  target_link_libraries(bitmill_with_${variant} PRIVATE bitmill_own)
  set_target_properties(bitmill_with_${variant} PROPERTIES BITMILL_UNSANITIZED ON)
endforeach()
target_compile_definitions(bitmill_with_plain PRIVATE UNIT=plain_unit)

foreach(flag avx2 avx512f)
  bitmill_repeats_sources(bitmill_with_${flag})
  target_compile_options(bitmill_with_${flag} PRIVATE -m${flag})
  target_compile_definitions(bitmill_with_${flag} PRIVATE UNIT=flagged_unit)
  set(plain $<TARGET_OBJECTS:bitmill_with_plain>)
  set(flagged $<TARGET_OBJECTS:bitmill_with_${flag}>)
  set(plain_first ${plain} ${flagged})
  set(flagged_first ${flagged} ${plain})

  foreach(order plain_first flagged_first)
    set(name bitmill_${flag}_${order})
    add_executable(${name} flags/main.cpp)
    if(NOT name STREQUAL bitmill_avx2_plain_first)
      bitmill_repeats_sources(${name})
    endif()
    target_compile_definitions(${name} PRIVATE FLAG="${flag}")
    target_link_libraries(${name} PRIVATE ${${order}} bitmill_own)
    add_dependencies(${name} bitmill_with_plain bitmill_with_${flag})
    add_test(NAME MixedFlags.BothAreRight/${flag}_${order} COMMAND ${name})
    set_tests_properties(MixedFlags.BothAreRight/${flag}_${order} PROPERTIES SKIP_RETURN_CODE 77)
  endforeach()

  add_test(NAME MixedFlags.ShareNoKernelSymbol/${flag}
           COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DFIRST=${plain} -DSECOND=${flagged}
                   -P ${CMAKE_CURRENT_LIST_DIR}/shared_symbols.cmake)
endforeach()
