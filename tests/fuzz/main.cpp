// FUZZ_TARGET=NAME fuzz [libFuzzer's flags] [CORPUS | FILE...]
// Without FUZZ_TARGET, it lists the names.

#include "targets.h"

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iostream>

namespace {

const jitstash::fuzz::Target* g_target = nullptr;

void write_seeds(const std::filesystem::path& corpus) {
  int count = 0;
  for (const std::string& seed : g_target->seeds()) {
    // After a change of format, a harness would otherwise go on, and test only the first check.
    if (!g_target->run(seed)) throw std::logic_error("the parser refuses a seed");
    std::ofstream(corpus / ("seed-" + std::to_string(count++)), std::ios::binary) << seed;
  }
}

} // namespace

// NOLINTBEGIN(readability-identifier-naming)

extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  using jitstash::fuzz::Target;
  const auto all = jitstash::fuzz::targets();
  const char* name = std::getenv("FUZZ_TARGET");
  const auto found = std::ranges::find(all, name != nullptr ? name : "", &Target::name);
  if (found == all.end()) {
    for (const Target& target : all) std::cout << target.name << '\n';
    std::exit(name == nullptr ? 0 : 2);
  }
  g_target = &*found;
  if (const char* last = (*arguments)[*count - 1]; std::filesystem::is_directory(last)) {
    write_seeds(last);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  g_target->run({reinterpret_cast<const char*>(data), size});
  return 0;
}

// NOLINTEND(readability-identifier-naming)
