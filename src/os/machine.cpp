#include "os/machine.h"

#include "os/files.h"
#include "util/bytes.h"
#include "util/text.h"

#include <fmt/format.h>
#include <sys/auxv.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <bit>
#include <cstring>

#include <array>
#include <ctime>

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace jitstash {
namespace {

// This avoids /proc/cpuinfo, which is slow to read on a machine with many cores.
std::string describe_cpu() {
#ifdef __x86_64__
  struct Leaf {
    unsigned number;
    unsigned subleaf;
    // These masks drop the stepping, the core's id, and microcode's flags.
    std::array<unsigned, 4> kept;
  };
  constexpr unsigned k_all = ~0U;
  unsigned a = 0;
  unsigned b = 0;
  unsigned c = 0;
  unsigned d = 0;
  std::string text;
  for (const Leaf& leaf :
       {Leaf{0, 0, {0, k_all, k_all, k_all}}, Leaf{1, 0, {~0xFU, 0, k_all, k_all}},
        Leaf{7, 0, {0, k_all, k_all, 0x03C0410C}}, Leaf{7, 1, {k_all, 0, 0, k_all}},
        Leaf{0x80000001, 0, {0, 0, k_all, 0}}}) {
    a = b = c = d = 0; // A leaf that the processor lacks leaves them as they are.
    __get_cpuid_count(leaf.number, leaf.subleaf, &a, &b, &c, &d);
    const auto& kept = leaf.kept;
    text += fmt::format("{:x} {:x} {:x} {:x} ", a & kept[0], b & kept[1], c & kept[2], d & kept[3]);
  }
  // The kernel can turn off registers that the processor has, and compilers heed that.
  b = 0;
  __get_cpuid_count(7, 0, &a, &b, &c, &d);
  if ((b & bit_AVX2) != 0 && !__builtin_cpu_supports("avx2")) text += "no AVX2 ";
  if ((b & bit_AVX512F) != 0 && !__builtin_cpu_supports("avx512f")) text += "no AVX-512 ";
  return text;
#else
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel passes the text's address as a number.
  const auto* platform = reinterpret_cast<const char*>(getauxval(AT_PLATFORM));
  return fmt::format(
      "{} {:x} {:x} {}{}", platform == nullptr ? "" : platform, getauxval(AT_HWCAP),
      getauxval(AT_HWCAP2),
      read_system_file(FileSystem::real(),
                       "/sys/devices/system/cpu/cpu0/regs/identification/midr_el1"),
      read_system_file(FileSystem::real(), "/proc/sys/abi/sve_default_vector_length"));
#endif
}

} // namespace

const std::string& cpu_identity() {
  static const auto* const identity = new std::string(digest(describe_cpu()).hex().substr(0, 12));
  return *identity;
}

std::string cpu_name() {
#ifdef __x86_64__
  constexpr unsigned k_first_leaf = 0x80000002;
  std::array<unsigned, 12> words{};
  for (std::size_t part = 0; part < 3; ++part) {
    unsigned* const at = &words[4 * part];
    __get_cpuid(k_first_leaf + static_cast<unsigned>(part), at, at + 1, at + 2, at + 3);
  }
  const auto text = std::bit_cast<std::array<char, sizeof(words)>>(words);
  return std::string(trim({text.data(), strnlen(text.data(), text.size())}));
#else
  const char* model = "/sys/devices/system/cpu/cpu0/regs/identification/midr_el1";
  return fmt::format("MIDR {}", trim(read_system_file(FileSystem::real(), model)));
#endif
}

std::string host_name() {
  utsname system{};
  uname(&system);
  return system.nodename;
}

std::string gpu_driver_identity(FileSystem& file_system) {
  return read_system_file(file_system, "/sys/module/nvidia/version") +
         read_system_file(file_system, "/sys/module/amdgpu/version");
}

std::string libc_identity() {
  std::array<char, 64> version{};
  confstr(_CS_GNU_LIBC_VERSION, version.data(), version.size());
  return version.data();
}

Time boot_time(FileSystem& file_system) {
  timespec since_boot{};
  if (clock_gettime(CLOCK_BOOTTIME, &since_boot) != 0) return {};
  return file_system.now() - std::chrono::seconds(since_boot.tv_sec + 1);
}

} // namespace jitstash
