// Both formats of program.
#include <algorithm>

#include "loadcombine/serialize/load.h"
#include "serialize/program/program_formats.h"
#include "tests/fuzz/fuzzer.h"

namespace loadcombine::fuzz {
namespace {

void TryProgram(std::string_view input) {
  const absl::StatusOr<std::vector<RecordSpec>> specs = ParseProgram(input);
  if (!Succeeded(specs.status())) return;
  const auto is_out_of_order = [](const RecordSpec& a, const RecordSpec& b) {
    return a.name >= b.name;
  };
  Expect(std::adjacent_find(specs->begin(), specs->end(), is_out_of_order) == specs->end(),
         "names rise");
  // Whatever a program declares, records must be safe to compare with it.
  constexpr std::string_view kEmptyTensor("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\4\0\0\0\x08\5\x10\0",
                                          24);
  Succeeded(Load(Model{{{OpenMemory(kEmptyTensor), *specs}}, "program"}).status());
}

}  // namespace

void ProtobufProgram(std::string_view input) {
  Succeeded(ParseProtobufProgram(input, {}).status());
  TryProgram(input);
}

void JsonProgram(std::string_view input) {
  Expect(!IsUnrelatedJson(input) || !ParseProgram(input).ok(), "a program is not other JSON");
  TryProgram(input);
}

}  // namespace loadcombine::fuzz
