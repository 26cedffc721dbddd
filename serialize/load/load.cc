// The pipeline from end to end. Nothing that it makes is seen outside until all has succeeded.
#include "loadcombine/serialize/load.h"

#include <algorithm>

#include "core/checksum.h"
#include "core/status.h"
#include "core/stopwatch.h"
#include "serialize/load/mover.h"
#include "serialize/load/selector.h"
#include "serialize/model/index.h"

namespace loadcombine {
namespace {

absl::Status CheckCastOptions(const LoadOptions& options) {
  if (!options.dtype) return absl::OkStatus();
  if (options.fp16 != Fp16::kOff) return InvalidArgument("dtype and fp16 cannot both be given");
  if (IsFloating(*options.dtype)) return absl::OkStatus();
  return InvalidArgument("tensors can be cast only to a floating type, not to ",
                         NameOf(*options.dtype));
}

absl::Status MoveAtOnce(std::vector<Record> records, const Selection& selection, Mover& mover,
                        Loaded& loaded) {
  LC_ASSIGN_OR_RETURN(loaded.records, Select(std::move(records), selection));
  std::uint64_t total = 0;
  for (const Record& record : loaded.records) total += LoadedBytes(record);
  mover.set_total(total);
  LC_RETURN_IF_ERROR(mover.Move(loaded.records));
  return mover.Report();
}

absl::Status MoveWhileWalking(const Model& model, const Selection& selection, Mover& mover,
                              Loaded& loaded) {
  LC_ASSIGN_OR_RETURN(Selector selector, Selector::For(selection));
  const auto move = [&](const Record& record) -> absl::Status {
    LC_ASSIGN_OR_RETURN(std::optional<Record> chosen, selector.Apply(record));
    if (!chosen) return mover.Report();
    return mover.Move({&loaded.records.emplace_back(*std::move(chosen)), 1});
  };
  LC_RETURN_IF_ERROR(WalkRecords(model, move).status());
  LC_RETURN_IF_ERROR(selector.CheckEveryPatternMatched());
  return mover.Report();
}

absl::StatusOr<Loaded> RunPipeline(const Model& model, const LoadOptions& options,
                                   Purpose purpose) {
  return WhileUnchanged(model.parts, [&]() -> absl::StatusOr<Loaded> {
    LC_RETURN_IF_ERROR(CheckCastOptions(options));
    if (purpose == Purpose::kVerify) LC_RETURN_IF_ERROR(VerifyFormatChecksums(model));
    Stopwatch stopwatch;
    Loaded loaded;
    Mover mover(options, model.limits, purpose, loaded);
    if (CanSeek(model)) {
      LC_ASSIGN_OR_RETURN(std::vector<Record> records, BuildIndex(model));
      LC_RETURN_IF_ERROR(MoveAtOnce(std::move(records), options.selection, mover, loaded));
    } else {
      LC_RETURN_IF_ERROR(MoveWhileWalking(model, options.selection, mover, loaded));
    }
    LoadReport& report = loaded.report;
    report.index_time = stopwatch.Lap() - report.plan_time - report.move_time;
    if (purpose == Purpose::kVerify)
      loaded.digest = Xxh128Hex(std::as_bytes(std::span(mover.content())));
    return loaded;
  });
}

}  // namespace

absl::StatusOr<Loaded> Load(const Model& model, const LoadOptions& options) {
  return RunPipeline(model, options, Purpose::kLoad);
}

absl::StatusOr<Loaded> Load(const std::filesystem::path& path, const LoadOptions& options) {
  return WithoutExceptions([&]() -> absl::StatusOr<Loaded> {
    LC_ASSIGN_OR_RETURN(const Model model, OpenModel(path));
    return Load(model, options);
  });
}

absl::StatusOr<Loaded> LoadRecords(std::vector<Record> records, const LoadOptions& options,
                                   const Limits& limits) {
  if (std::any_of(records.begin(), records.end(),
                  [](const Record& record) { return !record.source; })) {
    return InvalidArgument("a record has no source");
  }
  return WhileUnchanged(records, [&]() -> absl::StatusOr<Loaded> {
    LC_RETURN_IF_ERROR(CheckCastOptions(options));
    Loaded loaded;
    Mover mover(options, limits, Purpose::kLoad, loaded);
    LC_RETURN_IF_ERROR(MoveAtOnce(std::move(records), options.selection, mover, loaded));
    return loaded;
  });
}

absl::StatusOr<Loaded> Verify(const Model& model, const LoadOptions& options) {
  return WithoutExceptions([&] {
    const LoadOptions everything{
        .mode = options.mode == LoadMode::kMap ? LoadMode::kCopy : options.mode,
        .vocab_mode = options.vocab_mode,
        .threads = options.threads,
        .progress = options.progress,
        .use_io_uring = options.use_io_uring};
    return RunPipeline(model, everything, Purpose::kVerify);
  });
}

}  // namespace loadcombine
