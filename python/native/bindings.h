// The parts of loadcombine._native, whose interface _native.pyi describes.
#pragma once

#include <absl/status/statusor.h>
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <chrono>
#include <exception>
#include <optional>
#include <type_traits>
#include <utility>

#include "core/interruption.h"
#include "core/status.h"
#include "loadcombine/serialize/load.h"

namespace loadcombine::python {

namespace nb = nanobind;

using Bytes = nb::ndarray<const std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

nb::class_<Model> BindOpening(nb::module_& module);
void BindLoading(nb::module_& module, nb::class_<Model> model);
void BindFilling(nb::module_& module, nb::class_<Model> model);
void BindFiles(nb::module_& module);
void BindStreaming(nb::module_& module);
void BindConverting(nb::module_& module);
void BindComparing(nb::module_& module);
void BindCommand(nb::module_& module);
void BindRemote(nb::module_& module);
void BindSafetensors(nb::module_& module);
void BindNested(nb::module_& module);
void BindSaving(nb::module_& module);
void BindSharing(nb::module_& module);
void BindTagging(nb::module_& module);
void BindTokenizing(nb::module_& module);
void BindValues(nb::module_& module);
void BindVerifying(nb::module_& module);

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

// Whether the interpreter is shutting down, or has.
bool IsFinalizing();

// The exception that a Python callback raised during a load, for Run to rethrow. Progress, streams
// and allocators are called on the loading thread only. For a stream's thread, see PythonDevice.
inline thread_local std::exception_ptr callback_error;

// Set on the thread that shuts the interpreter down, the only one that may then enter it.
inline thread_local bool is_finalizing_thread = false;

// Runs Python code from inside a load. Returns false if it raised, or if it was not run because the
// load is interrupted or the interpreter is gone.
template <typename Work>
bool CallPython(Work work) {
  InterruptionScope* const scope = InterruptionScope::Current();
  if (scope != nullptr && scope->is_interrupted()) return false;
  if (IsFinalizing() && !is_finalizing_thread) return false;

  const nb::gil_scoped_acquire held;
  try {
    work();
    return true;
  } catch (const nb::python_error& error) {
    if (scope != nullptr && !error.matches(PyExc_Exception)) scope->Interrupt();  // As by Ctrl-C.
    callback_error = std::current_exception();
  } catch (const std::exception&) {
    callback_error = std::current_exception();
  }
  return false;
}

// Calls a Python function from inside a load, and copies its result.
template <typename Result>
absl::StatusOr<Result> ResultOf(nb::handle function, auto... arguments) {
  absl::StatusOr<Result> result = absl::CancelledError("a callback raised an exception");
  CallPython([&] { result = nb::cast<const Result&>(function(arguments...)); });
  return result;
}

// Needs the GIL. Runs Python's signal handlers, and throws what they raise.
inline void RunSignalHandlers() {
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

// The poll of an InterruptionScope: true if a signal handler has raised. Only the main thread runs
// handlers, so any other takes the GIL just once, to find that out.
class SignalCheck {
 public:
  bool operator()() const;

 private:
  mutable std::optional<bool> is_main_thread_;
};

// Ctrl-C interrupts `work`, and is raised in place of its result.
template <typename Work>
auto WithoutGil(Work work) {
  is_finalizing_thread = IsFinalizing();
  const SignalCheck signal_check;
  InterruptionScope scope(signal_check);
  auto result = [&] {
    const nb::gil_scoped_release released;
    return work();
  }();
  if (scope.is_interrupted() && callback_error)
    std::rethrow_exception(std::exchange(callback_error, nullptr));
  return result;
}

// Runs `work` without the GIL. Raises a callback's exception, or else the failure of `work`.
// `work` returns a Status or a StatusOr.
template <typename Work>
auto Run(Work work) {
  auto result = WithoutGil(work);
  if (callback_error) std::rethrow_exception(std::exchange(callback_error, nullptr));
  if constexpr (std::is_same_v<decltype(result), absl::Status>) {
    RaiseIfError(result);
  } else {
    return ValueOrRaise(std::move(result));
  }
}

// Run, for private functions, which leave it to their caller to catch exceptions.
template <typename Work>
auto RunGuarded(Work work) {
  return Run([&] { return WithoutExceptions(work); });
}

// Passes progress on to Python, and polls for Ctrl-C. Taking the GIL can mean waiting for another
// thread, so calls are throttled.
class ProgressReporter {
 public:
  explicit ProgressReporter(nb::handle callback) : callback_(callback) {}

  bool operator()(const Progress& progress) {
    constexpr std::chrono::milliseconds kInterval{50};
    if (!CheckInterruption().ok()) return false;
    if (callback_.is_none()) return true;

    const auto now = std::chrono::steady_clock::now();
    if (now - last_call_ < kInterval) return true;
    last_call_ = now;
    return CallPython([&] { callback_(progress.done, progress.total); });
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
      nb::raise_type_error("text %s: expected a str, not %s", Cat(views.size()).c_str(),
                           nb::inst_name(text).c_str());
    views.push_back(Utf8Of(text));
  }
  return views;
}

inline std::string FromBytes(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

inline std::vector<std::string> StringsFrom(const std::vector<nb::bytes>& list) {
  std::vector<std::string> strings;
  strings.reserve(list.size());
  for (const nb::bytes& bytes : list) strings.push_back(FromBytes(bytes));
  return strings;
}

// ValueError unless it is None or a floating type's name.
inline std::optional<DataType> FloatingDtype(std::optional<std::string_view> name) {
  if (!name) return std::nullopt;
  const std::optional<DataType> dtype = DataTypeFromName(*name);
  if (!dtype || !IsFloating(*dtype))
    throw nb::value_error(Cat("dtype must name a floating type, not ", *name).c_str());
  return dtype;
}

using BytePairs = std::vector<std::pair<nb::bytes, nb::bytes>>;

inline Metadata MetadataFrom(const BytePairs& pairs) {
  Metadata metadata;
  for (const auto& [key, value] : pairs) metadata[FromBytes(key)] = FromBytes(value);
  return metadata;
}

inline nb::dict MetadataToPython(const Metadata& metadata) {
  nb::dict strings;
  for (const auto& [key, value] : metadata) strings[ToStr(key)] = ToStr(value);
  return strings;
}

// A list of `convert(item)` for each item, which Ctrl-C can interrupt.
template <typename Items, typename Convert>
nb::list ListOfEach(Items& items, Convert convert) {
  nb::list list;
  for (auto& item : items) {
    if (list.size() % 256 == 255) RunSignalHandlers();
    list.append(convert(item));
  }
  return list;
}

nb::object ToPython(Value value);

// Borrows a RemoteTree of _remote/tree.py.
std::unique_ptr<FileTree> TreeOf(nb::handle tree);

std::optional<DataType> DataTypeOf(nb::dlpack::dtype type);

}  // namespace loadcombine::python
