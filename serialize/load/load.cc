// Each public way to load pairs the one pipeline with a destination.
#include "loadcombine/serialize/load.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "core/status.h"
#include "serialize/io/while_unchanged.h"
#include "serialize/load/destination.h"
#include "serialize/load/pipeline.h"
#include "serialize/load/upcoming_records.h"
#include "serialize/load/value_scan.h"
#include "serialize/model/index.h"

namespace loadcombine {
namespace {

std::unique_ptr<Destination> NewTensorsDestination(const LoadOptions& options,
                                                   const std::weak_ptr<BlockPool>& pool = {}) {
  return options.device.GetPlace().is_cpu() ? MakeHostDestination(options, pool)
                                            : MakeDeviceDestination(options);
}

}  // namespace

// What is kept is freed as the tensors are filled, so it adds little unless they take less room.
std::uint64_t PrefetchBytesFor(const LoadOptions& options) {
  if (options.selection.only || options.selection.sharding.ranks > 1) return 0;
  const bool is_as_large = options.device.GetPlace().is_cpu() && options.mode != LoadMode::kMap &&
                           options.fp16 == Fp16::kOff && !options.dtype && !options.dtype_for;
  return is_as_large ? UINT64_MAX : kDefaultPrefetchBytes;
}

absl::StatusOr<Loaded> Load(const Model& model, const LoadOptions& options) {
  return WhileUnchanged(model.parts, [&] {
    const auto destination = NewTensorsDestination(options);
    return RunPipeline(model, options, *destination);
  });
}

absl::StatusOr<Loaded> Load(const std::filesystem::path& path, const LoadOptions& options) {
  return WithoutExceptions([&]() -> absl::StatusOr<Loaded> {
    LC_ASSIGN_OR_RETURN(const Model model,
                        OpenModel(path, {.prefetch_bytes = PrefetchBytesFor(options)}));
    return Load(model, options);
  });
}

absl::StatusOr<Loaded> LoadRecords(std::vector<Record> records, const LoadOptions& options,
                                   const Limits& limits) {
  if (std::any_of(records.begin(), records.end(),
                  [](const Record& record) { return !record.source; })) {
    return InvalidArgument("a record has no source");
  }
  return LoadRecordsWithPool(std::move(records), options, limits, {});
}

absl::StatusOr<Loaded> LoadRecordsWithPool(std::vector<Record> records, const LoadOptions& options,
                                           const Limits& limits,
                                           const std::weak_ptr<BlockPool>& pool,
                                           const ReadAhead* ahead) {
  return WithoutExceptions([&]() -> absl::StatusOr<Loaded> {
    GiveReadAhead(records);
    const Sources sources = SourcesOf(records);
    const bool has_checksums =
        options.check_sums && std::all_of(records.begin(), records.end(), [](const Record& record) {
          return record.seal != nullptr;
        });
    absl::StatusOr<Loaded> loaded = WithoutExceptions([&] {
      const auto destination = NewTensorsDestination(options, pool);
      return RunPipeline(std::move(records), options, limits, *destination, ahead);
    });

    // Bytes that match the index's checksums are the indexed ones, whatever the file's stamps say.
    if (!loaded.ok() || !has_checksums || loaded->mapped_bytes > 0)
      LC_RETURN_IF_ERROR(CheckAllUnchanged(sources));
    return loaded;
  });
}

absl::StatusOr<Loaded> Verify(const Model& model, const LoadOptions& options) {
  return VerifyAndScan(model, options, nullptr);
}

absl::StatusOr<Loaded> VerifyAndScan(const Model& model, const LoadOptions& options,
                                     ValueScan* scan) {
  return WhileUnchanged(model.parts, [&]() -> absl::StatusOr<Loaded> {
    LC_ASSIGN_OR_RETURN(const Model verifiable, VerifiablePartOf(model));
    const LoadOptions everything{
        .mode = options.mode == LoadMode::kMap ? LoadMode::kCopy : options.mode,
        .vocab_mode = options.vocab_mode,
        .threads = options.threads,
        .progress = options.progress,
        .use_io_uring = options.use_io_uring};
    absl::StatusOr<Loaded> loaded =
        RunPipeline(verifiable, everything, *MakeChecksumDestination(everything, scan));
    if (loaded.ok()) LC_RETURN_IF_ERROR(VerifyFormatChecksums(model));
    return loaded;
  });
}

}  // namespace loadcombine
