#include "text/tagger/export/pack_check.h"

#include "core/platform/paths.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "text/tagger/export/trained.h"

namespace loadcombine {

absl::Status CheckNotATaggerPack(const std::filesystem::path& path, const Limits& limits) {
  const absl::StatusOr<tagging::PackKind> kind =
      WithoutExceptions([&] { return tagging::KindOfPack(path, limits); });
  if (absl::IsResourceExhausted(kind.status())) return kind.status();
  if (kind.value_or(tagging::PackKind::kNone) == tagging::PackKind::kNone) return absl::OkStatus();
  return WithoutExceptions([&] {
    return Mismatched(
        Printable(StringOf(path)), ": this is a ",
        *kind == tagging::PackKind::kNavec ? "navec" : "slovnet",
        " pack; `loadcombine export-tagger SLOVNET_PACK OUT --navec NAVEC_PACK` makes "
        "a tagger from the two");
  });
}

}  // namespace loadcombine
