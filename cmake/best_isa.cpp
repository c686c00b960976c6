// Prints the best instruction set of this machine, for BITMILL_ISAS=native.

#include <bitmill/cpu/isa.hpp>
#include <cstdio>

int main() { std::printf("%s", name(bitmill::supported_isas().back()).data()); }
