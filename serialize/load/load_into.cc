// LoadInto checks all that it can, and then runs the pipeline once for each context and pass.
#include "loadcombine/serialize/load_into.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "core/cast/exact_cast.h"
#include "core/interruption.h"
#include "core/platform/fork_safe_mutex.h"
#include "core/status.h"
#include "core/stopwatch.h"
#include "serialize/io/read_ahead.h"
#include "serialize/io/while_unchanged.h"
#include "serialize/load/destination.h"
#include "serialize/load/pipeline.h"
#include "serialize/load/target_matching.h"
#include "serialize/model/index.h"

namespace loadcombine {
namespace {

// One target's gaps may hold another's elements, which another thread is filling.
constinit ForkSafeMutex device_gaps_mutex;

class Filler {
 public:
  // Borrows `limits`, and adds to `filled`.
  Filler(LoadOptions options, const Limits& limits, Filled& filled)
      : options_(std::move(options)), limits_(limits), filled_(filled) {
    options_.device = Device();
    options_.selection = {};
    if (options_.mode == LoadMode::kMap) options_.mode = LoadMode::kAuto;
    progress_ = std::exchange(options_.progress, nullptr);
  }

  // A cast that must keep every value can fail on any of them. So it is done now, before the first
  // write, and the record then stands for the result.
  absl::Status Prepare(Assignment& assignment) {
    Record& record = assignment.record;
    const DataType dtype = assignment.target->dtype;
    if (record.dtype == dtype || (IsFloating(record.dtype) && IsFloating(dtype))) {
      total_ += LoadedBytes(record);
      return Conversion::For(record.dtype, dtype).status();
    }

    if (record.dtype == DataType::kUInt16 && IsFloating(dtype)) {
      return Mismatched(Describe(record), ": uint16 is not cast to ", NameOf(dtype),
                        ", since Paddle stores the bits of bfloat16 so");
    }

    cast_bytes_ += assignment.layout.element_bytes();
    LC_RETURN_IF_ERROR(Annotate(Describe(record), limits_.Check(Limit::kMemory, cast_bytes_)));
    LC_ASSIGN_OR_RETURN(const Loaded loaded, LoadRecords({record}, options_, limits_));
    filled_.checked_bytes += loaded.checked_bytes;
    const auto& stored = std::get<DenseTensor>(loaded.values[0]);
    std::string bytes(assignment.layout.element_bytes(), '\0');
    LC_RETURN_IF_ERROR(Annotate(
        Describe(record), CastExactly(stored.dtype(), stored.data(), dtype,
                                      reinterpret_cast<std::byte*>(bytes.data()), stored.numel())));

    total_ += bytes.size();
    const std::uint64_t size = bytes.size();
    record = {.source = OwnMemory(std::move(bytes), record.source->name()),
              .number = record.number,
              .bytes = size,
              .name = record.name,
              .dtype = dtype,
              .shape = record.shape};
    return absl::OkStatus();
  }

  // Two contexts of one device may have different streams, so neither writes the other's targets.
  absl::Status Write(std::span<Assignment> assignments) {
    std::vector<Device> contexts = {Device()};
    std::map<std::pair<std::size_t, std::ptrdiff_t>, std::vector<Assignment*>> groups;
    for (Assignment& assignment : assignments) {
      const Device& own = assignment.target->device;
      const Device device = own.GetPlace().is_cpu() ? contexts.front() : own;
      auto found = std::find_if(contexts.begin(), contexts.end(),
                                [&](const Device& known) { return known.IsSameContext(device); });
      if (found == contexts.end()) found = contexts.insert(found, device);
      groups[{assignment.pass, found - contexts.begin()}].push_back(&assignment);
    }
    for (const auto& [key, group] : groups) LC_RETURN_IF_ERROR(WriteGroup(group));
    return absl::OkStatus();
  }

 private:
  // The targets have one context, and share no memory.
  absl::Status WriteGroup(std::span<Assignment* const> group) {
    const Device& device = group.front()->target->device;
    const bool is_host = device.GetPlace().is_cpu();
    std::vector<Record> records;
    std::vector<const TargetTensor*> targets;
    for (Assignment* assignment : group) {
      if (is_host || assignment->layout.is_row_major()) {
        records.push_back(std::move(assignment->record));
        targets.push_back(assignment->target);
      } else {
        LC_RETURN_IF_ERROR(WriteThroughHost(*assignment));
      }
    }
    return targets.empty() ? absl::OkStatus() : Move(std::move(records), targets, device);
  }

  // A device's context copies only whole ranges. So the range that a strided tensor covers is put
  // together on the host, with what its gaps hold.
  absl::Status WriteThroughHost(Assignment& assignment) {
    const StridedLayout& layout = assignment.layout;
    const Device& device = assignment.target->device;
    std::byte* const range = static_cast<std::byte*>(assignment.target->data) + layout.begin();
    const auto bytes = static_cast<std::size_t>(layout.end() - layout.begin());
    LC_RETURN_IF_ERROR(
        Annotate(Describe(assignment.record), limits_.Check(Limit::kMemory, cast_bytes_ + bytes)));
    LC_ASSIGN_OR_RETURN(const Buffer copy, CPUContext::Allocate(bytes));
    const auto finished = [&](auto start_copy) {
      absl::Status status = WithoutExceptions(start_copy);
      status.Update(device.Wait());
      return status;
    };
    std::unique_lock lock(device_gaps_mutex, std::defer_lock);
    if (layout.has_gaps()) {
      lock.lock();
      LC_RETURN_IF_ERROR(finished([&] { return device.CopyToHost(copy.data(), range, bytes); }));
    }

    TargetTensor on_host = *assignment.target;
    on_host.data = copy.data() - layout.begin();
    const TargetTensor* const target = &on_host;
    LC_RETURN_IF_ERROR(Move({std::move(assignment.record)}, {&target, 1}, Device()));
    filled_.report.pageable_bytes += bytes;
    return finished([&] { return device.CopyToDevice(range, copy.data(), bytes); });
  }

  absl::Status Move(std::vector<Record> records, Targets targets, const Device& device) {
    std::unordered_map<std::string_view, DataType> casts;
    std::uint64_t bytes = 0;
    for (std::size_t i = 0; i < records.size(); ++i) {
      if (records[i].dtype != targets[i]->dtype) casts.emplace(targets[i]->name, targets[i]->dtype);
      bytes += LoadedBytes(records[i]);
    }

    LoadOptions options = options_;
    options.device = device;
    if (!casts.empty()) {
      options.dtype_for = [&](const Record& record) {
        const auto found = casts.find(KeyOf(record));
        return found == casts.end() ? record.dtype : found->second;
      };
    }
    if (progress_)
      options.progress = [&](const Progress& part) {
        return progress_({done_ + part.done, total_});
      };

    const auto destination = device.GetPlace().is_cpu() ? MakeTargetDestination(options, targets)
                                                        : MakeDeviceDestination(options, targets);
    LC_ASSIGN_OR_RETURN(const Loaded loaded,
                        RunPipeline(std::move(records), options, limits_, *destination));
    AddUp(loaded, bytes);
    return absl::OkStatus();
  }

  // The method and the reason are those of the largest part.
  void AddUp(const Loaded& loaded, std::uint64_t bytes) {
    done_ += bytes;
    filled_.checked_bytes += loaded.checked_bytes;
    filled_.overflows += loaded.overflows;
    LoadReport& report = filled_.report;
    AddCosts(loaded.report, report);
    if (bytes < largest_part_) return;
    largest_part_ = bytes;
    report.method = loaded.report.method;
    report.reason = loaded.report.reason;
  }

  LoadOptions options_;
  std::function<bool(const Progress&)> progress_;
  const Limits& limits_;
  Filled& filled_;
  std::uint64_t cast_bytes_ = 0;  // Held by the records that Prepare has cast.
  std::uint64_t total_ = 0;
  std::uint64_t done_ = 0;
  std::uint64_t largest_part_ = 0;
};

absl::StatusOr<Filled> CheckAndFill(Model model, std::span<const TargetTensor> targets,
                                    const LoadIntoOptions& options, bool& has_written) {
  const LoadOptions& load = options.load;
  if (load.fp16 != Fp16::kOff || load.dtype || !load.keep_dtype.empty() || load.dtype_for)
    return InvalidArgument("the targets give the dtypes, so the options cannot ask for a cast");

  Stopwatch stopwatch;
  LC_ASSIGN_OR_RETURN(RecordList list, ListRecords(model));
  LC_ASSIGN_OR_RETURN(std::vector<Record> records, Select(std::move(list.records), load.selection));
  LC_ASSIGN_OR_RETURN(Matching matching, MatchTargets(std::move(records), targets, options.strict));

  Filled filled{std::move(matching.missing), std::move(matching.unexpected)};
  Filler filler(load, model.limits, filled);
  filled.records.reserve(matching.assignments.size());
  for (Assignment& assignment : matching.assignments) {
    filled.records.push_back(assignment.record);
    LC_RETURN_IF_ERROR(filler.Prepare(assignment));
  }
  RestoreSources(filled.records);
  filled.report.index_time = stopwatch.Lap();

  if (options.before_writing) options.before_writing(filled);
  LC_RETURN_IF_ERROR(CheckInterruption());
  has_written = true;
  LC_RETURN_IF_ERROR(
      WhileUnchanged(model.parts, [&] { return filler.Write(matching.assignments); }));
  return filled;
}

}  // namespace

absl::StatusOr<Filled> LoadInto(const Model& model, std::span<const TargetTensor> targets,
                                const LoadIntoOptions& options) {
  return WithoutExceptions([&]() -> absl::StatusOr<Filled> {
    bool has_written = false;
    absl::StatusOr<Filled> filled =
        WithoutExceptions([&] { return CheckAndFill(model, targets, options, has_written); });
    if (filled.ok() || !has_written) return filled;
    return WithMessage(filled.status(),
                       Cat(filled.status().message(), "; the targets may be partly written"));
  });
}

}  // namespace loadcombine
