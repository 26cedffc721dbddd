#include "loadcombine/serialize/stream.h"

#include <tuple>
#include <utility>
#include <vector>

#include "core/interruption.h"
#include "core/platform/platform.h"
#include "core/status.h"
#include "serialize/io/while_unchanged.h"
#include "serialize/load/batch_feed.h"
#include "serialize/load/cast_rules.h"
#include "serialize/load/selector.h"
#include "serialize/load/strategy.h"
#include "serialize/load/upcoming_records.h"
#include "serialize/model/index.h"
#include "serialize/model/record_walker.h"

namespace loadcombine {
namespace {

// For a model that cannot seek. A read of a pipe cannot be called off, so none is made ahead.
class SequentialFeed final : public ValueFeed {
 public:
  // Borrows the first two.
  SequentialFeed(const Model& model, const LoadOptions& options, Selector selector)
      : model_(model), options_(options), selector_(std::move(selector)) {}

  absl::StatusOr<std::optional<StreamedValue>> Next() override {
    for (; part_ < model_.parts.size(); ++part_, walker_.reset()) {
      if (!walker_) walker_ = std::make_unique<RecordWalker>(model_, model_.parts[part_]);
      LC_ASSIGN_OR_RETURN(std::optional<StreamedValue> value, NextInPart());
      if (value) return value;
    }
    LC_RETURN_IF_ERROR(selector_.CheckEveryPatternMatched());
    LC_RETURN_IF_ERROR(CheckKeepDtype(options_.keep_dtype, seen_));
    return std::nullopt;
  }

 private:
  absl::StatusOr<std::optional<StreamedValue>> NextInPart() {
    while (true) {
      Record record;
      LC_ASSIGN_OR_RETURN(const bool is_record, walker_->Next(record));
      if (!is_record) return std::nullopt;
      if (!options_.keep_dtype.empty()) seen_.push_back(record);
      LC_ASSIGN_OR_RETURN(std::optional<Record> chosen, selector_.Apply(record));
      if (!chosen) {
        LC_RETURN_IF_ERROR(walker_->SkipPayload(record));
        continue;
      }

      // A header can claim any size. Only the source's end tells damage from a lack of memory.
      absl::StatusOr<Loaded> loaded = LoadRecords({*std::move(chosen)}, options_, model_.limits);
      if (loaded.ok() || absl::IsResourceExhausted(loaded.status()))
        LC_RETURN_IF_ERROR(walker_->SkipPayload(record));
      LC_RETURN_IF_ERROR(loaded.status());
      AddOverflows(loaded->overflows);
      return StreamedValue{std::move(loaded->records[0]), std::move(loaded->values[0])};
    }
  }

  const Model& model_;
  const LoadOptions& options_;
  Selector selector_;
  std::size_t part_ = 0;
  std::unique_ptr<RecordWalker> walker_;
  std::vector<Record> seen_;
};

// One window spans the batches, so that the link stays busy between them. Null if none is needed.
std::unique_ptr<ReadAhead> ReadAheadOfStream(std::span<const Record> records,
                                             const LoadOptions& options,
                                             std::uint64_t window_bytes) {
  auto ahead = std::make_unique<ReadAhead>(
      ReadAheadOptions{.window_bytes = window_bytes, .threads = options.threads});
  for (const Record& record : records) {
    const bool may_bypass_reads = options.mode != LoadMode::kCopy && record.source->file_region();
    if (may_bypass_reads) return nullptr;
    AddPayload(record, *ahead);
  }
  ahead->Start();
  return ahead->empty() ? nullptr : std::move(ahead);
}

}  // namespace

class ValueStream::Impl {
 public:
  Impl(Model model, LoadOptions options)
      : model_(std::move(model)),
        options_(std::move(options)),
        selection_(std::exchange(options_.selection, {})),
        report_progress_(std::exchange(options_.progress, nullptr)) {}

  // A forked child has no producer to wait for, and may have its lock held for good.
  ~Impl() {
    if (ProcessId() != process_) std::ignore = feed_.release();
  }

  absl::Status Start(std::uint64_t buffer_bytes) {
    LC_ASSIGN_OR_RETURN(CastRules casts, CastRules::For(options_));
    for (const ModelPart& part : model_.parts) {
      if (part.source == nullptr) return InvalidArgument("a part of the model has no source");
    }
    if (!CanSeek(model_)) {
      LC_ASSIGN_OR_RETURN(Selector selector, Selector::For(selection_));
      feed_ = std::make_unique<SequentialFeed>(model_, options_, std::move(selector));
      return absl::OkStatus();
    }

    LC_ASSIGN_OR_RETURN(std::vector<Record> records,
                        WhileUnchanged(model_.parts, [&] { return WalkRecords(model_); }));
    LC_RETURN_IF_ERROR(CheckKeepDtype(options_.keep_dtype, records));
    LC_ASSIGN_OR_RETURN(records, Select(std::move(records), selection_));
    if (options_.mode == LoadMode::kAuto) options_.mode = ModeForBatches(records, buffer_bytes);

    options_.use_reload_history = false;  // Its batches would pass for reloads.

    // Over a network, it is the bytes in flight that set the rate.
    const std::uint64_t window_bytes = buffer_bytes - buffer_bytes / 4;
    std::unique_ptr<ReadAhead> ahead = ReadAheadOfStream(records, options_, window_bytes);
    if (ahead) buffer_bytes -= std::min(ahead->window_bytes(), window_bytes);

    std::vector<BatchFeed::Entry> entries;
    entries.reserve(records.size());
    std::uint64_t total = 0;
    for (Record& record : records) {
      LC_RETURN_IF_ERROR(CheckInterruptionAt(entries.size()));
      std::uint64_t bytes = record.unsupported ? 0 : LoadedBytes(record);
      total += bytes;
      if (record.kind != RecordKind::kVocab && !record.unsupported) {
        const absl::StatusOr<Conversion> conversion = casts.ConversionOf(record);
        if (!conversion.ok()) return Annotate(Describe(record), conversion.status());
        bytes = conversion->OutputBytes(bytes);
      }
      entries.push_back({std::move(record), bytes});
    }
    progress_.total = total;
    feed_ = std::make_unique<BatchFeed>(std::move(entries), options_, model_.limits, buffer_bytes,
                                        std::move(ahead));
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<StreamedValue>> Next() {
    if (ProcessId() != process_)
      return absl::FailedPreconditionError("a stream cannot be read in a forked child");
    if (!end_status_.ok()) return end_status_;
    if (feed_ == nullptr) return std::nullopt;

    auto value = WithoutExceptions([&] { return NextWithProgress(); });
    overflows_ = feed_->overflows();
    end_status_ = value.status();
    if (!value.ok() || !value->has_value()) feed_.reset();
    return value;
  }

  std::uint64_t overflows() const { return overflows_; }

 private:
  absl::StatusOr<std::optional<StreamedValue>> NextWithProgress() {
    LC_ASSIGN_OR_RETURN(std::optional<StreamedValue> value, feed_->Next());
    if (value) progress_.done += LoadedBytes(value->record);
    if (report_progress_ && !report_progress_(progress_))
      return absl::CancelledError("the load was cancelled");
    return value;
  }

  Model model_;
  LoadOptions options_;  // For each batch, so without the next two.
  Selection selection_;
  std::function<bool(const Progress&)> report_progress_;
  Progress progress_;
  std::int64_t process_ = ProcessId();
  std::uint64_t overflows_ = 0;
  absl::Status end_status_;
  // Null once the stream has ended. It borrows the members above.
  std::unique_ptr<ValueFeed> feed_;
};

ValueStream::ValueStream(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
ValueStream::ValueStream(ValueStream&&) noexcept = default;
ValueStream& ValueStream::operator=(ValueStream&&) noexcept = default;
ValueStream::~ValueStream() = default;

absl::StatusOr<ValueStream> ValueStream::Open(const Model& model, const LoadOptions& options,
                                              std::uint64_t buffer_bytes) {
  return WithoutExceptions([&]() -> absl::StatusOr<ValueStream> {
    auto impl = std::make_unique<Impl>(model, options);
    LC_RETURN_IF_ERROR(impl->Start(buffer_bytes));
    return ValueStream(std::move(impl));
  });
}

absl::StatusOr<std::optional<StreamedValue>> ValueStream::Next() {
  return WithoutExceptions([&] { return impl_->Next(); });
}

std::uint64_t ValueStream::overflows() const { return impl_->overflows(); }

}  // namespace loadcombine
