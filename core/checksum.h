// XXH3, with the widest vectors that this CPU has.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace loadcombine {

std::uint64_t Xxh3(std::span<const std::byte> bytes, std::uint64_t seed = 0);

// The 128-bit variant as 32 hexadecimal digits, as `xxhsum -H2` prints it.
std::string Xxh128Hex(std::span<const std::byte> bytes);

// Xxh3 for a CPU that has AVX2, in a build for x86-64.
std::uint64_t Xxh3Avx2(const void* bytes, std::size_t size, std::uint64_t seed);

}  // namespace loadcombine
