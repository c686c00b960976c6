# Sets bitmill_version from the header, which is the one place that states it.
set(header ${CMAKE_CURRENT_LIST_DIR}/../include/bitmill/version.hpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
file(STRINGS ${header} lines REGEX "^#define BITMILL_VERSION_(MAJOR|MINOR|PATCH) ")
string(REGEX MATCHALL "[0-9]+" numbers "${lines}")
list(JOIN numbers . bitmill_version)
