// The parts of loadcombine._native, whose interface _native.pyi describes.
#pragma once

#include <absl/status/statusor.h>
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <chrono>
#include <exception>

#include "loadcombine/serialize/load.h"

namespace loadcombine::python {

namespace nb = nanobind;

using Bytes = nb::ndarray<const std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

nb::class_<Model> BindOpening(nb::module_& module);
void BindLoading(nb::module_& module, nb::class_<Model> model);
void BindConverting(nb::module_& module);
void BindSaving(nb::module_& module);
void BindTagging(nb::module_& module);
void BindTokenizing(nb::module_& module);
void BindValues(nb::module_& module);

// Raises the exception from _errors.py that corresponds to a failure.
[[noreturn]] void Raise(const absl::Status& status);

inline void RaiseIfError(const absl::Status& status) {
  if (!status.ok()) Raise(status);
}

template <typename T>
T ValueOrRaise(absl::StatusOr<T> result) {
  RaiseIfError(result.status());
  return *std::move(result);
}

template <typename Work>
auto WithoutGil(Work work) {
  const nb::gil_scoped_release released;
  return work();
}

// The exception that a Python callback raised during a load, for Run to rethrow. Progress, streams
// and allocators are called on the loading thread only.
inline thread_local std::exception_ptr callback_error;

// Runs Python code from inside a load. Returns false if it raised.
template <typename Work>
bool CallPython(Work work) {
  const nb::gil_scoped_acquire held;
  try {
    work();
    return true;
  } catch (const std::exception&) {
    callback_error = std::current_exception();
    return false;
  }
}

// Runs `work` without the GIL. Raises a callback's exception, or else the failure of `work`.
template <typename Work>
auto Run(Work work) {
  auto result = WithoutGil(work);
  if (callback_error) std::rethrow_exception(std::exchange(callback_error, nullptr));
  return ValueOrRaise(std::move(result));
}

// Passes progress on to Python, and lets Ctrl-C end the work. Taking the GIL can mean waiting for
// another thread, so calls are throttled.
class ProgressReporter {
 public:
  explicit ProgressReporter(nb::handle callback) : callback_(callback) {}

  bool operator()(const Progress& progress) {
    constexpr std::chrono::milliseconds kInterval{50};
    const auto now = std::chrono::steady_clock::now();
    if (now - last_call_ < kInterval) return true;
    last_call_ = now;
    return CallPython([&] {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      if (!callback_.is_none()) callback_(progress.done, progress.total);
    });
  }

 private:
  nb::handle callback_;
  std::chrono::steady_clock::time_point last_call_ = std::chrono::steady_clock::now();
};

// Takes ownership of the result of a Python C API call, or raises that call's error.
inline nb::object Steal(PyObject* object) {
  if (object == nullptr) throw nb::python_error();
  return nb::steal(object);
}

inline std::string_view ViewOf(const Bytes& bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Bytes that are not UTF-8 become lone surrogates, as in file names.
nb::object ToStr(std::string_view bytes);

// Lives as long as `text`. TypeError unless it is a str, and UnicodeEncodeError for a surrogate.
inline std::string_view Utf8Of(nb::handle text) {
  if (PyUnicode_Check(text.ptr()) == 0)
    nb::raise_type_error("expected a str, not %s", nb::inst_name(text).c_str());
  Py_ssize_t size = 0;
  const char* bytes = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (bytes == nullptr) throw nb::python_error();
  return {bytes, static_cast<std::size_t>(size)};
}

// Utf8Of for each text. An error says which text it is about.
inline std::vector<std::string_view> Utf8OfEach(const nb::tuple& texts) {
  std::vector<std::string_view> views;
  views.reserve(texts.size());
  for (const nb::handle text : texts) {
    if (PyUnicode_Check(text.ptr()) == 0)
      nb::raise_type_error("text %zu: expected a str, not %s", views.size(),
                           nb::inst_name(text).c_str());
    views.push_back(Utf8Of(text));
  }
  return views;
}

inline std::string FromBytes(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

using BytePairs = std::vector<std::pair<nb::bytes, nb::bytes>>;

inline Metadata MetadataFrom(const BytePairs& pairs) {
  Metadata metadata;
  for (const auto& [key, value] : pairs) metadata[FromBytes(key)] = FromBytes(value);
  return metadata;
}

nb::object ToPython(Value value);

// Borrows a RemoteTree of _remote.py.
std::unique_ptr<FileTree> TreeOf(nb::handle tree);

std::optional<DataType> DataTypeOf(nb::dlpack::dtype type);

}  // namespace loadcombine::python
