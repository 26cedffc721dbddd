// Which blocks there are. block_fetching.cc has how they are fetched and read.
#include "serialize/io/block_cache.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "core/platform/platform.h"

namespace loadcombine {
namespace {

constexpr std::size_t kMaxSpareBuffers = 64;
constexpr std::uint64_t kMaxSpareBytes = 64 << 20;
constexpr std::size_t kMinSpareBufferBytes = 512 << 10;  // The heap recycles smaller ones.

// Where the first of the blocks that end after `offset` begins.
std::uint64_t NextBlockBegin(const CachedFile::Blocks& blocks, std::uint64_t offset) {
  const auto next = blocks.upper_bound(offset);
  return next == blocks.end() ? UINT64_MAX : next->second->span.begin;
}

}  // namespace

std::shared_ptr<CachedBlock> CachedFile::BlockAt(std::uint64_t offset) const {
  for (const Blocks* blocks : {&header_blocks, &payload_blocks}) {
    const auto next = blocks->upper_bound(offset);
    if (next != blocks->end() && next->second->span.begin <= offset) return next->second;
  }
  return nullptr;
}

bool CachedFile::HasPayloadBlockIn(Interval span) const {
  return NextBlockBegin(payload_blocks, span.begin) < span.end;
}

bool CachedFile::HasUnfinishedBlock() const {
  const auto is_unfinished = [](const Blocks::value_type& entry) {
    return entry.second->state != CachedBlock::State::kReady;
  };
  return std::ranges::any_of(header_blocks, is_unfinished) ||
         std::ranges::any_of(payload_blocks, is_unfinished);
}

BlockCache::BlockCache(std::int64_t process) : process_(process) {
  spare_buffers_.reserve(kMaxSpareBuffers);
}

// A cache is never destroyed, since its threads may run while the process exits.
BlockCache& BlockCache::OfThisProcess() {
  static constinit std::atomic<BlockCache*> newest = nullptr;
  const std::int64_t process = ProcessId();
  BlockCache* cache = newest.load(std::memory_order_acquire);
  if (cache != nullptr && cache->process_ == process) return *cache;
  std::unique_ptr<BlockCache> made(new BlockCache(process));
  return newest.compare_exchange_strong(cache, made.get()) ? *made.release() : *cache;
}

NetworkLink& BlockCache::LinkTo(const std::string& source_name) {
  const std::size_t scheme_end = source_name.find("://");
  if (scheme_end == std::string::npos) return links_[""];
  return links_[source_name.substr(0, source_name.find('/', scheme_end + 3))];
}

void BlockCache::Pin(CachedFile& file, Interval span, const FetchPolicy& policy, Pins& pins) {
  CachedFile::Blocks& blocks = policy.is_header ? file.header_blocks : file.payload_blocks;
  for (span = span.ClippedTo({0, file.size}); !span.empty(); span.begin = pins.back()->span.end) {
    // A payload block comes first here, or a header would be pinned in its place.
    const auto payload = file.payload_blocks.upper_bound(span.begin);
    const std::uint64_t payload_begin = NextBlockBegin(file.payload_blocks, span.begin);
    if (auto known = payload_begin <= span.begin ? payload->second : file.BlockAt(span.begin)) {
      ++pins.emplace_back(std::move(known))->pins;
      continue;
    }

    const auto block = std::make_shared<CachedBlock>();
    block->file = &file;
    block->span = {span.begin, std::min({span.end, span.begin + policy.request_bytes, payload_begin,
                                         NextBlockBegin(blocks, span.begin)})};
    block->policy = policy;
    pins.push_back(block);
    block->pins = 1;
    blocks.emplace(block->span.end, block);
    if (policy.max_in_flight > 0) file.link->queue.push_back(block);
  }
  StartThreads(*file.link);
}

void BlockCache::Unpin(Pins& pins) {
  for (const std::shared_ptr<CachedBlock>& block : pins) Unpin(*block);
  pins.clear();
}

void BlockCache::Unpin(CachedBlock& block) {
  if (--block.pins > 0) return;
  Drop(block);

  Buffer buffer = std::exchange(block.bytes, {});
  std::uint64_t spare_bytes = buffer.size();
  for (const Buffer& spare : spare_buffers_) spare_bytes += spare.size();
  if (windows_ > 0 && buffer.size() >= kMinSpareBufferBytes && spare_bytes <= kMaxSpareBytes &&
      spare_buffers_.size() < kMaxSpareBuffers) {
    spare_buffers_.push_back(std::move(buffer));
  }
}

// The caller has a reference to the block.
void BlockCache::Drop(CachedBlock& block) {
  if (block.is_dropped.exchange(true)) return;
  CachedFile& file = *block.file;
  (block.policy.is_header ? file.header_blocks : file.payload_blocks).erase(block.span.end);
}

void BlockCache::Retain(CachedFile& file, Interval span, const FetchPolicy& policy) {
  Pins pins;
  absl::Cleanup unpin = [&] { Unpin(pins); };
  Pin(file, span, policy, pins);
  for (const std::shared_ptr<CachedBlock>& block : pins) {
    // A header must not keep a large block from being freed once that has been read.
    if (block->retained || (policy.is_header && !block->policy.is_header)) continue;
    block->retained = retained_.insert(retained_.end(), block);
    retained_bytes_ += block->span.size();
    ++block->pins;
  }
  std::move(unpin).Invoke();
  while (retained_bytes_ > kMaxRetainedBytes) EndRetention(*retained_.front());
}

void BlockCache::EndRetention(CachedBlock& block) {
  if (!block.retained) return;
  const std::shared_ptr<CachedBlock> alive = **block.retained;
  retained_.erase(*block.retained);
  block.retained.reset();
  retained_bytes_ -= block.span.size();
  Unpin(block);
}

void BlockCache::Clear(CachedFile& file) {
  for (CachedFile::Blocks* blocks : {&file.header_blocks, &file.payload_blocks}) {
    while (!blocks->empty()) {
      const std::shared_ptr<CachedBlock> block = blocks->begin()->second;
      Drop(*block);
      EndRetention(*block);
    }
  }
}

void BlockCache::DropUnfinished(CachedFile& file) {
  for (CachedFile::Blocks* blocks : {&file.header_blocks, &file.payload_blocks}) {
    for (auto next = blocks->begin(); next != blocks->end();) {
      const std::shared_ptr<CachedBlock> block = (next++)->second;
      if (block->state == CachedBlock::State::kReady) continue;
      Drop(*block);
      EndRetention(*block);
    }
  }
}

void BlockCache::RemoveWindow() {
  if (--windows_ == 0) spare_buffers_.clear();
}

absl::StatusOr<Buffer> BlockCache::TakeBuffer(std::size_t bytes) {
  // With few sizes, most buffers are used again, which saves their page faults.
  if (bytes >= kMinSpareBufferBytes) bytes = std::bit_ceil(bytes);
  const auto spare = std::ranges::find(spare_buffers_, bytes, &Buffer::size);
  if (spare == spare_buffers_.end()) {
    // The oldest makes way, so that sizes which are no longer asked for do not add up.
    if (bytes >= kMinSpareBufferBytes && !spare_buffers_.empty())
      spare_buffers_.erase(spare_buffers_.begin());

    // A mapping goes back to the system when it is freed, whichever thread made it.
    if (bytes >= kMinSpareBufferBytes && bytes < kHugePageBytes) return MapPages(bytes);
    return AllocateForReads(bytes);
  }
  Buffer buffer = std::move(*spare);
  spare_buffers_.erase(spare);
  return buffer;
}

}  // namespace loadcombine
