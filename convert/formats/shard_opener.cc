#include "convert/formats/shard_opener.h"

#include <atomic>

#include "convert/formats/format.h"
#include "core/platform/platform.h"
#include "core/status.h"
#include "serialize/io/read_ahead_tree.h"

namespace loadcombine {

// Counts descriptors against the process's share for as long as it lives.
class ShardOpener::Reservation {
 public:
  explicit Reservation(std::size_t count) : count_(count), total_(reserved_ += count) {}
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation() { reserved_ -= count_; }

  bool fits() const { return total_ <= DescriptorLimit() / 4; }

 private:
  static inline std::atomic<std::size_t> reserved_ = 0;

  std::size_t count_;
  std::size_t total_;  // With those of other models, when it was made.
};

ShardOpener::ShardOpener(const FileTree& tree, std::size_t shards) : tree_(tree) {
  constexpr std::size_t kMaxKeptOpen = 256;
  if (shards > kMaxKeptOpen) return;
  auto reservation = std::make_shared<const Reservation>(shards);
  if (reservation->fits()) reservation_ = std::move(reservation);
}

void ShardOpener::WillOpen(const std::filesystem::path& folder, std::vector<std::string> names,
                           HeaderReader read_headers) const {
  tree_.WillOpen({folder, std::move(names), reservation_ == nullptr, std::move(read_headers)});
}

absl::StatusOr<std::shared_ptr<ByteSource>> ShardOpener::Open(
    const std::filesystem::path& path) const {
  if (reservation_ == nullptr) return tree_.OpenBriefly(path);
  LC_ASSIGN_OR_RETURN(const std::shared_ptr<ByteSource> file, tree_.Open(path));

  // The result points to the file, and owns the reservation too.
  using Owner = std::pair<std::shared_ptr<const Reservation>, std::shared_ptr<ByteSource>>;
  return std::shared_ptr<ByteSource>(std::make_shared<Owner>(reservation_, file), file.get());
}

ShardOpener::HeaderReader HeaderReaderFor(const OpenOptions& options) {
  return [options](const std::shared_ptr<ByteSource>& source) {
    const absl::StatusOr<InputFile> file = InputFile::From(source, options.limits);
    if (!file.ok()) return;
    const absl::StatusOr<const Format*> format = RecognizeFormat(*file);
    if (format.ok() && (*format)->read != nullptr)
      ReadCheckpoint(**format, *file, options).IgnoreError();
  };
}

}  // namespace loadcombine
