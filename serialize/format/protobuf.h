// Helpers for reading protobuf messages with protozero.
#pragma once

#include <cstdint>
#include <protozero/pbf_reader.hpp>
#include <string_view>

namespace loadcombine {

// Cases for pbf_reader::tag_and_type(). Matching both skips a known field of the wrong wire type,
// as protobuf does.
constexpr std::uint32_t VarintField(std::uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::varint);
}
constexpr std::uint32_t BytesField(std::uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::length_delimited);
}

// Readers throw protozero::exception on malformed input.
inline protozero::pbf_reader ReaderOf(std::string_view message) {
  return {message.data(), message.size()};
}

inline std::string_view TakeBytes(protozero::pbf_reader& reader) {
  const protozero::data_view view = reader.get_view();
  return {view.data(), view.size()};
}

}  // namespace loadcombine
