#include "serialize/format/header_extension.h"

#include <absl/strings/escaping.h>

#include <charconv>
#include <cstring>
#include <protozero/pbf_writer.hpp>

#include "core/checksum.h"
#include "core/status.h"
#include "loadcombine/core/buffer.h"
#include "serialize/format/protobuf.h"
#include "serialize/format/tensor_desc.h"

namespace loadcombine {
namespace {

// Field 1000, of eight bytes. It comes first, so a descriptor that is cut short loses its dtype.
constexpr std::string_view kDescriptorSignature("\xc1\x3eLCINDEX\0", kSignatureBytes);
enum DescriptorField : std::uint32_t { kRecordMetadata = 1001, kPadding, kSum };
// Paddle cuts a token at its first NUL and drops an empty one. The rest is text, as Paddle 2 logs
// it.
constexpr std::string_view kTokenSignature("\0LCINDEX: ", kSignatureBytes);

std::string_view SignatureOf(RecordKind kind) {
  return kind == RecordKind::kVocab ? kTokenSignature : kDescriptorSignature;
}

// The checksum comes last: in hexadecimal in a token, and in binary in a descriptor.
std::size_t SumBytes(RecordKind kind) { return kind == RecordKind::kVocab ? 16 : 8; }

bool ReadToken(std::string_view metadata, std::string_view sum, HeaderExtension& extension) {
  return std::from_chars(sum.data(), sum.data() + sum.size(), extension.sum, 16).ptr ==
             sum.data() + sum.size() &&
         absl::Base64Unescape({metadata.data(), metadata.size()}, &extension.metadata);
}

bool ReadDescriptor(std::string_view fields, std::string_view sum, HeaderExtension& extension) {
  std::memcpy(&extension.sum, sum.data(), sum.size());
  try {
    protozero::pbf_reader reader = ReaderOf(fields);
    if (!reader.next() || reader.tag_and_type() != BytesField(kRecordMetadata)) return false;
    extension.metadata = TakeBytes(reader);
    return true;
  } catch (const protozero::exception&) {
    return false;
  }
}

}  // namespace

bool IsExtension(RecordKind kind, std::string_view start) {
  if (start.size() < kSignatureBytes) return false;
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < kSignatureBytes; ++i)
    wrong += start[i] != SignatureOf(kind)[i] ? 1 : 0;
  return wrong <= 1;
}

absl::StatusOr<HeaderExtension> ParseExtension(RecordKind kind, std::string_view before,
                                               std::string_view body) {
  if (body.starts_with(SignatureOf(kind)) && body.size() >= kSignatureBytes + SumBytes(kind)) {
    const std::string_view sum = body.substr(body.size() - SumBytes(kind));
    body.remove_suffix(sum.size());
    HeaderExtension extension{.covered = Cat(before, body)};
    const auto read = kind == RecordKind::kVocab ? ReadToken : ReadDescriptor;
    if (read(body.substr(kSignatureBytes), sum, extension)) return extension;
  }
  return DataLoss("the header's index cannot be read; the file is damaged");
}

std::string EncodeExtension(const Record& record, std::string_view metadata,
                            std::uint64_t body_offset) {
  std::string body(SignatureOf(record.kind));
  if (record.kind == RecordKind::kVocab) {
    return body + absl::Base64Escape({metadata.data(), metadata.size()}) +
           std::string(SumBytes(record.kind), '0');
  }
  protozero::pbf_writer writer(body);
  writer.add_bytes(kRecordMetadata, metadata.data(), metadata.size());
  body += EncodeTensorDesc(record.dtype, record.shape);
  constexpr std::size_t kLastTwoFieldsBytes = (2 + 1) + (2 + 8);
  const std::size_t padding = -(body_offset + body.size() + kLastTwoFieldsBytes) % kBufferAlignment;
  writer.add_bytes(kPadding, std::string(padding, '\0'));
  writer.add_fixed64(kSum, 0);
  return body;
}

std::uint64_t FinishExtension(RecordKind kind, std::string_view before, std::string& body,
                              std::uint64_t previous_sum) {
  const std::size_t end = body.size() - SumBytes(kind);
  const std::uint64_t sum =
      HeaderSum(Cat(before, std::string_view(body).substr(0, end)), previous_sum);
  const std::string digits = Cat(absl::Hex(sum, absl::kZeroPad16));
  std::memcpy(&body[end],
              kind == RecordKind::kVocab ? static_cast<const void*>(digits.data()) : &sum,
              SumBytes(kind));
  return sum;
}

std::uint64_t HeaderSum(std::string_view covered, std::uint64_t previous_sum) {
  return Xxh3(std::as_bytes(std::span(covered)), previous_sum);
}

}  // namespace loadcombine
