#include "serialize/load/mapped_views.h"

#include <algorithm>
#include <atomic>
#include <iterator>
#include <map>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "core/once.h"
#include "core/platform/fork_safe_mutex.h"
#include "core/platform/platform.h"

namespace loadcombine {
namespace {

// A quarter of what Linux gives a process by default.
constexpr std::size_t kMaxFileMappings = 16384;
constexpr std::uint64_t kMaxFileMappingBytes = std::uint64_t{32} << 40;

constexpr std::string_view kNotMappable =
    "it is not stored as plain bytes in a file that can be mapped";

constinit std::atomic<std::size_t> file_mappings = 0;
constinit std::atomic<std::uint64_t> file_mapping_bytes = 0;
constinit std::atomic<std::uint64_t> file_mappings_made = 0;

// The process's mappings, by their sources. It keeps neither alive.
class MappingRegistry {
 public:
  // The source's address, and a serial number.
  using Key = std::pair<std::uintptr_t, std::uint64_t>;

  static Key NewKey(const ByteSource& source) {
    return {reinterpret_cast<std::uintptr_t>(&source), file_mappings_made++};
  }

  // The newest few, so that a lookup's time is bounded however many there are.
  std::vector<std::shared_ptr<SharedMapping>> Find(const ByteSource* source) {
    constexpr std::size_t kMaxTried = 8;
    const auto address = reinterpret_cast<std::uintptr_t>(source);
    std::vector<std::shared_ptr<SharedMapping>> found;
    found.reserve(kMaxTried);  // No mapping may die under the lock.

    const std::lock_guard lock(mutex_);
    auto entry = std::make_reverse_iterator(entries_.upper_bound({address, UINT64_MAX}));
    for (; entry != entries_.rend() && found.size() < kMaxTried; ++entry) {
      // Older entries may be of a dead source that had the same address.
      if (entry->first.first != address || entry->second.source.expired()) break;
      if (auto mapping = entry->second.mapping.lock()) found.push_back(std::move(mapping));
    }
    return found;
  }

  void Add(const Key& key, const std::shared_ptr<ByteSource>& source,
           const std::shared_ptr<SharedMapping>& mapping) {
    const std::lock_guard lock(mutex_);
    entries_.emplace(key, Entry{source, mapping});
  }

  void Remove(const Key& key) {
    const std::lock_guard lock(mutex_);
    entries_.erase(key);
  }

 private:
  struct Entry {
    std::weak_ptr<ByteSource> source;
    std::weak_ptr<SharedMapping> mapping;
  };

  std::map<Key, Entry> entries_;
  ForkSafeMutex mutex_{&entries_};
};

MappingRegistry& LiveMappings() {
  return Once([] { return MappingRegistry(); });
}

}  // namespace

class SharedMapping : public std::enable_shared_from_this<SharedMapping> {
 public:
  SharedMapping(Buffer memory, const ByteSource& source)
      : memory_(std::move(memory)),
        key_(MappingRegistry::NewKey(source)),
        is_of_a_file_(source.file_region().has_value()) {
    ++file_mappings;
    file_mapping_bytes += memory_.size();
  }
  ~SharedMapping() {
    LiveMappings().Remove(key_);
    --file_mappings;
    file_mapping_bytes -= memory_.size();
  }

  const MappingRegistry::Key& key() const { return key_; }

  // Why it has no such view, or else empty. The same for every mapping of a source.
  std::string_view RefusalOf(std::uint64_t offset, std::size_t bytes, std::size_t alignment) const {
    if (offset + bytes > memory_.size()) return kNotMappable;
    return (address() + offset) % alignment == 0 ? "" : "it is not aligned in the file";
  }

  // Nothing if any of the bytes were given out before.
  std::optional<Buffer> Claim(std::uint64_t offset, std::size_t bytes) {
    const std::uint64_t end = offset + bytes;
    {
      const std::lock_guard lock(mutex_);
      const auto next = claimed_.lower_bound(end);
      if (!is_usable_ || (next != claimed_.begin() && std::prev(next)->second > offset))
        return std::nullopt;
      claimed_.emplace_hint(next, offset, end);
      live_.emplace_hint(live_.end(), offset, end);
    }
    return Buffer(memory_.data() + offset, bytes,
                  [self = shared_from_this(), offset](void*) { self->Release(offset); });
  }

 private:
  using Ranges = std::map<std::uint64_t, std::uint64_t>;  // From begin to end. They are disjoint.

  std::uintptr_t address() const { return reinterpret_cast<std::uintptr_t>(memory_.data()); }

  // Frees the pages that were written to, in each block that this view was the last to touch.
  void Release(std::uint64_t offset) {
    const auto floor = [](std::uint64_t at) { return at - at % kHugePageBytes; };
    const auto ceil = [&](std::uint64_t at) { return floor(at + kHugePageBytes - 1); };
    const std::lock_guard lock(mutex_);
    if (!is_usable_) return;

    auto view = live_.find(offset);
    std::uint64_t begin = view->first;
    std::uint64_t end = view->second;
    view = live_.erase(view);
    if (is_of_a_file_) {  // Other memory could not give the bytes around the view again.
      begin = floor(begin);
      end = std::min<std::uint64_t>(ceil(end), memory_.size());
      if (view != live_.begin()) begin = std::max(begin, ceil(std::prev(view)->second));
      if (view != live_.end()) end = std::min(end, floor(view->first));
    }
    if (begin < end) ReleaseWholePages({memory_.data() + begin, end - begin});
  }

  Buffer memory_;
  MappingRegistry::Key key_;
  bool is_of_a_file_;
  Ranges claimed_;         // Every range that was ever given out.
  Ranges live_;            // Those whose views still exist.
  bool is_usable_ = true;  // False in a child that has lost track of the ranges.
  ForkSafeMutex mutex_{&claimed_, &live_, &is_usable_};
};

MappedView MappedViews::Take(const std::shared_ptr<ByteSource>& source, std::uint64_t offset,
                             std::size_t bytes, std::size_t alignment) {
  // Nothing if a further mapping could give the bytes.
  const auto from_mapping = [&]() -> std::optional<MappedView> {
    const std::string_view refusal = mapping_->RefusalOf(offset, bytes, alignment);
    if (!refusal.empty()) return MappedView{.refusal = refusal};
    if (std::optional<Buffer> view = mapping_->Claim(offset, bytes)) return {{*std::move(view)}};
    return std::nullopt;
  };

  if (source.get() == source_) {
    if (mapping_ == nullptr) return {.refusal = refusal_};
    if (std::optional<MappedView> view = from_mapping()) return *std::move(view);
  }
  source_ = source.get();

  for (std::shared_ptr<SharedMapping>& mapping : LiveMappings().Find(source_)) {
    mapping_ = std::move(mapping);
    if (std::optional<MappedView> view = from_mapping()) return *std::move(view);
  }

  mapping_ = nullptr;
  const bool has_budget =
      file_mappings < kMaxFileMappings && file_mapping_bytes < kMaxFileMappingBytes;
  std::optional<Buffer> memory = has_budget ? source->Map() : std::nullopt;
  refusal_ = has_budget ? kNotMappable : "the process has too many mappings";
  if (!memory) return {.refusal = refusal_};
  mapping_ = std::make_shared<SharedMapping>(*std::move(memory), *source);

  // No other load can find it until this has its view.
  MappedView view = from_mapping().value_or(MappedView{.refusal = refusal_});
  LiveMappings().Add(mapping_->key(), source, mapping_);
  return view;
}

}  // namespace loadcombine
