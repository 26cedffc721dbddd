// Archives, gzip files, and the search for a model's files among the members.
#include <absl/strings/str_split.h>

#include "loadcombine/convert/open.h"
#include "loadcombine/serialize/load.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/support/archives.h"

namespace loadcombine::fuzz {

std::string Packed(std::string_view input) {
  if (input.empty() || static_cast<unsigned char>(input[0]) > 2) return std::string(input);
  std::vector<PackedFile> files;
  for (const absl::string_view member : absl::StrSplit(
           absl::string_view(&input[0] + 1, input.size() - 1), "\xfe\xfe", absl::SkipEmpty())) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(member.substr(1), absl::MaxSplits('\xfd', 1));
    files.push_back({parts.first, parts.second,
                     static_cast<PackedFile::Kind>(static_cast<unsigned char>(member[0]) % 3)});
  }
  return Pack(static_cast<Packer>(input[0]), files);
}

void Archive(std::string_view input) {
  const std::string packed = Packed(input);
  const absl::StatusOr<Model> model = OpenAnyModel(OpenMemory(packed));
  if (!Succeeded(model.status())) return;
  for (const std::string& warning : model->warnings) Succeeded(absl::AbortedError(warning));
  const absl::StatusOr<Loaded> loaded = Load(*model);
  if (Succeeded(loaded.status())) Expect(BuildIndex(*model).ok(), "a member can be read again");
}

}  // namespace loadcombine::fuzz
