// Which instruction sets the kernels exist for, and which of them this machine runs.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "bitmill/core/compiler.hpp"

#if BITMILL_X86_64 && defined(_MSC_VER)
#include <intrin.h>
#elif BITMILL_X86_64
#include <cpuid.h>
#endif
#if BITMILL_X86_64 && defined(__APPLE__)
#include <sys/sysctl.h>
#endif

namespace bitmill {

enum class Isa {
  best,      ///< What BITMILL_ISA names if it is set, else the fastest that this machine runs.
  portable,  ///< xsimd, on whatever vector unit the program is compiled for.
  avx2,      ///< With FMA and F16C.
  avx512,    ///< F, BW, DQ and VL.
};

namespace detail {

/// What an x86 CPU offers, and which registers its operating system saves.
struct CpuReport {
  std::uint32_t leaf1_ecx = 0;
  std::uint32_t leaf7_ebx = 0;
  std::uint64_t xcr0 = 0;

  constexpr bool covers(const CpuReport& need) const {
    return (leaf1_ecx & need.leaf1_ecx) == need.leaf1_ecx &&
           (leaf7_ebx & need.leaf7_ebx) == need.leaf7_ebx && (xcr0 & need.xcr0) == need.xcr0;
  }
};

namespace cpuid {
inline constexpr std::uint32_t fma = 1U << 12;
inline constexpr std::uint32_t osxsave = 1U << 27;
inline constexpr std::uint32_t avx = 1U << 28;
inline constexpr std::uint32_t f16c = 1U << 29;
inline constexpr std::uint32_t avx2 = 1U << 5;
inline constexpr std::uint32_t avx512_f_dq_bw_vl =
    (1U << 16) | (1U << 17) | (1U << 30) | (1U << 31);
inline constexpr std::uint64_t ymm_state = 0x06;
inline constexpr std::uint64_t zmm_state = 0xE6;
inline constexpr std::uint32_t avx_era = fma | osxsave | avx | f16c;
}  // namespace cpuid

struct IsaInfo {
  Isa isa;
  std::string_view name;
  CpuReport needs;
};

/// Slowest first.
inline constexpr std::array<IsaInfo, 3> isa_table{{
    {Isa::portable, "portable", {}},
    {Isa::avx2, "avx2", {cpuid::avx_era, cpuid::avx2, cpuid::ymm_state}},
    {Isa::avx512,
     "avx512",
     {cpuid::avx_era, cpuid::avx2 | cpuid::avx512_f_dq_bw_vl, cpuid::zmm_state}},
}};

inline CpuReport read_cpu_report() {
  CpuReport report;
#if BITMILL_X86_64 && defined(_MSC_VER)
  int registers[4];
  __cpuid(registers, 0);
  if (registers[0] < 7) return report;
  __cpuid(registers, 1);
  report.leaf1_ecx = static_cast<std::uint32_t>(registers[2]);
  __cpuidex(registers, 7, 0);
  report.leaf7_ebx = static_cast<std::uint32_t>(registers[1]);
  if ((report.leaf1_ecx & cpuid::osxsave) != 0) report.xcr0 = _xgetbv(0);
#elif BITMILL_X86_64
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  if (__get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0) report.leaf1_ecx = ecx;
  if (__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0) report.leaf7_ebx = ebx;
  if ((report.leaf1_ecx & cpuid::osxsave) != 0) {  // without it, xgetbv is an illegal instruction
    __asm__ volatile("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
    report.xcr0 = (std::uint64_t{edx} << 32) | eax;
  }
#endif
#if BITMILL_X86_64 && defined(__APPLE__)
  // macOS turns the AVX-512 state on at a thread's first use of it, so XCR0 does not tell.
  int enabled = 0;
  std::size_t size = sizeof(enabled);
  if (sysctlbyname("hw.optional.avx512f", &enabled, &size, nullptr, 0) == 0 && enabled != 0) {
    report.xcr0 |= cpuid::zmm_state;
  }
#endif
  return report;
}

struct IsaList {
  std::array<Isa, isa_table.size()> items{};
  std::size_t count = 0;

  constexpr std::span<const Isa> span() const { return {items.data(), count}; }
};

constexpr IsaList isas_for(const CpuReport& report) {
  IsaList list;
  for (const IsaInfo& info : isa_table) {
    if (report.covers(info.needs)) list.items[list.count++] = info.isa;
  }
  return list;
}

}  // namespace detail

/// Those that this CPU and operating system run, slowest first. `portable` is always among them.
inline std::span<const Isa> supported_isas() {
  static const detail::IsaList list = detail::isas_for(detail::read_cpu_report());
  return list.span();
}

constexpr std::string_view name(Isa isa) {
  for (const detail::IsaInfo& info : detail::isa_table) {
    if (info.isa == isa) return info.name;
  }
  return isa == Isa::best ? "best" : "unknown";
}

}  // namespace bitmill
