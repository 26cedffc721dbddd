// What the bindings that load records share.
#pragma once

#include <memory>
#include <tuple>
#include <vector>

#include "loadcombine/core/device_registry.h"
#include "loadcombine/serialize/load_into.h"
#include "python/native/bindings.h"

namespace loadcombine::python {

struct PythonDevice {
  OwnedDevice owned;
  // What its allocator raised on a stream's thread, where no Run would find it in callback_error.
  std::shared_ptr<std::exception_ptr> allocator_error;
};

struct TargetList {
  std::vector<TargetTensor> tensors;
};

// A begin, an end and a step for each of the first axes.
using SliceRanges = std::vector<std::tuple<std::int64_t, std::int64_t, std::int64_t>>;

Record Sliced(const Record& record, const SliceRanges& triples);

nb::list RecordsToPython(std::vector<Record> records);

// Loads the records, and gives only their values. Ctrl-C interrupts it.
nb::list LoadValues(std::vector<Record> records, LoadOptions options);

// The dtype that `options` cast floating tensors to, if they cast any.
inline DataType CastTypeOf(const LoadOptions& options) {
  return options.dtype.value_or(DataType::kFloat16);
}

// Warns the caller of the Python function that called the module. `dtypes` are the casts' results.
void WarnAboutOverflows(const Record& first, std::uint64_t count,
                        const std::vector<DataType>& dtypes);

// The records with their values, and the report. It warns about overflows.
nb::tuple LoadedToPython(Loaded loaded, const LoadOptions& options);

// The fields of Python's Report, in their order.
nb::tuple ReportOf(const LoadReport& report, std::uint64_t checked_bytes,
                   std::uint64_t mapped_bytes = 0, const nb::dict& copied = {});

}  // namespace loadcombine::python
