#include "convert/formats/onnx/wire_reader.h"

#include <algorithm>
#include <protozero/exception.hpp>
#include <protozero/varint.hpp>

#include "core/interruption.h"

namespace loadcombine {
namespace {

[[noreturn]] void ThrowBadWire(std::string_view what, std::uint64_t offset,
                               std::string_view problem) {
  Throw(Malformed(what, " at offset ", offset, " ", problem, "; the file is damaged"));
}

}  // namespace

WireReader::WireReader(ByteSource& file, std::uint64_t offset)
    : cursor_(file), size_(file.size().value_or(0)) {
  SkipTo(offset);
}

std::optional<WireField> WireReader::Next(std::uint64_t end) {
  if (offset() >= end) return std::nullopt;
  OrThrow(CheckInterruptionAt(fields_++));
  WireField field{.start = offset()};
  const std::uint64_t tag = ReadNumber(WireType::varint, end);
  if (tag < 8 || tag > UINT32_MAX) ThrowBadWire("the field", field.start, "has no valid number");
  field.number = static_cast<std::uint32_t>(tag >> 3);
  field.type = static_cast<WireType>(tag & 7);

  std::uint64_t bytes = 0;
  if (field.type == WireType::varint) {
    field.begin = offset();
    field.varint = ReadNumber(WireType::varint, end);
    field.end = offset();
    return field;
  }
  if (field.type == WireType::length_delimited) {
    bytes = ReadNumber(WireType::varint, end);
  } else if (field.type == WireType::fixed32 || field.type == WireType::fixed64) {
    bytes = field.type == WireType::fixed32 ? 4 : 8;
  } else {
    ThrowBadWire("the field", field.start, "has no valid type");
  }

  field.begin = offset();
  if (bytes > end - field.begin) {
    if (end == size_) Throw(CutShort("a field", field.begin, bytes, end - field.begin));
    ThrowBadWire("the field", field.start, "is longer than the message that holds it");
  }
  field.end = field.begin + bytes;
  return field;
}

void WireReader::SkipTo(std::uint64_t offset) {
  OrThrow(cursor_.Skip(offset - cursor_.offset(), "a field"));
}

std::uint64_t WireReader::ReadNumber(WireType type, std::uint64_t end) {
  const std::uint64_t start = offset();
  std::uint64_t number = 0;
  if (type == WireType::fixed32) {
    number = OrThrow(cursor_.Read<std::uint32_t>("a number"));
  } else if (type == WireType::fixed64) {
    number = OrThrow(cursor_.Read<std::uint64_t>("a number"));
  } else if (ReadVarints(end, {&number, 1}) == 1) {
    return number;
  }
  if (start == size_) Throw(CutShort("a number", start, 1, 0));
  if (start == end || offset() > end) ThrowBadWire("the number", start, "is cut short");
  return number;
}

std::size_t WireReader::ReadVarints(std::uint64_t end, std::span<std::uint64_t> out) {
  const std::uint64_t start = offset();
  const std::size_t wanted =
      std::min<std::uint64_t>(end - start, out.size() * protozero::max_varint_length);
  const std::string_view bytes = OrThrow(cursor_.Peek(wanted));
  if (bytes.size() < wanted) Throw(CutShort("a field", start, wanted, bytes.size()));

  const char* next = bytes.data();
  const char* const last = next + bytes.size();
  std::size_t count = 0;
  try {
    while (count < out.size() && next != last) out[count++] = protozero::decode_varint(&next, last);
  } catch (const protozero::end_of_buffer_exception&) {
    const std::uint64_t at = start + (next - bytes.data());
    if (end == size_) Throw(CutShort("a number", at, end - at + 1, end - at));
    ThrowBadWire("the number", at, "is cut short");
  } catch (const protozero::varint_too_long_exception&) {
    ThrowBadWire("the number", start + (next - bytes.data()), "is too long");
  }
  SkipTo(start + (next - bytes.data()));
  return count;
}

std::string_view WireReader::ReadBytes(const WireField& field) {
  Expect(field, WireType::length_delimited);
  return OrThrow(cursor_.Take(field.bytes(), "a string"));
}

void WireReader::Expect(const WireField& field, WireType type) {
  if (field.type != type) ThrowBadWire("the field", field.start, "has the wrong type");
}

}  // namespace loadcombine
