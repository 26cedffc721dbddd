// The fuzz targets. Beyond not crashing, each checks what must hold for any input.
#pragma once

#include <absl/status/status.h>

#include <string_view>

namespace loadcombine::fuzz {

void Records(std::string_view input);
void ProtobufProgram(std::string_view input);
void JsonProgram(std::string_view input);
void Archive(std::string_view input);
void VocabFile(std::string_view input);

// Aborts with `what` unless it holds.
void Expect(bool holds, std::string_view what);

// Returns whether `status` is a success. A failure must be a deliberate one, and safe to print.
bool Succeeded(const absl::Status& status);

}  // namespace loadcombine::fuzz
