// The parts of loadcombine._native, whose interface _native.pyi describes.
#pragma once

#include <absl/status/statusor.h>
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "loadcombine/serialize/load.h"

namespace loadcombine::python {

namespace nb = nanobind;

using Bytes = nb::ndarray<const std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

void BindLoading(nb::module_& module);
void BindSaving(nb::module_& module);
void BindValues(nb::module_& module);

// Raises the exception from _errors.py that suits a failure.
[[noreturn]] void Raise(const absl::Status& status);

template <typename T>
T ValueOrRaise(absl::StatusOr<T> result) {
  if (!result.ok()) Raise(result.status());
  return *std::move(result);
}

template <typename Work>
auto WithoutGil(Work work) {
  const nb::gil_scoped_release released;
  return work();
}

// Bytes that are not UTF-8 become lone surrogates, as in file names.
nb::object ToStr(std::string_view bytes);

nb::object ToPython(Value value);

}  // namespace loadcombine::python
