#include "text/tagger/export/requests.h"

#include "convert/write/output_path.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "text/tagger/export/trained.h"

namespace loadcombine {

bool AsksForExport(const TaggerExportOptions& options) {
  const auto& vocabs = options.vocabs;
  return options.navec || options.eps || options.padding || options.navec_id ||
         (vocabs.contains("shape") && (vocabs.contains("tag") || vocabs.contains("rel")));
}

absl::Status CheckExportOutput(const std::filesystem::path& source,
                               const TaggerExportOptions& options,
                               const std::filesystem::path& out) {
  return WithoutExceptions([&] {
    const auto check = [&](const std::filesystem::path& input) {
      if (IsSameFile(input, out))
        ThrowInvalid(Printable(out.native()), ": the export reads this; write to another file");
    };
    check(source);
    if (options.navec) check(*options.navec);
    for (const auto& [name, file] : options.vocabs) check(file);
  });
}

absl::Status CheckIsNoPack(const std::filesystem::path& path, const Limits& limits) {
  const absl::StatusOr<tagging::PackKind> kind =
      WithoutExceptions([&] { return tagging::KindOfPack(path, limits); });
  if (absl::IsResourceExhausted(kind.status())) return kind.status();
  if (kind.value_or(tagging::PackKind::kNone) == tagging::PackKind::kNone) return absl::OkStatus();
  return WithoutExceptions([&] {
    return InvalidArgument(Printable(path.native()), ": this is a ",
                           *kind == tagging::PackKind::kNavec ? "navec" : "slovnet",
                           " pack; `loadcombine convert SLOVNET_PACK OUT --navec NAVEC_PACK` makes "
                           "a tagger of the two");
  });
}

}  // namespace loadcombine
