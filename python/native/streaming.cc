// A stream of values, whose thread may enter Python through a remote source or an allocator.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include <chrono>
#include <future>
#include <memory>
#include <thread>

#include "loadcombine/serialize/stream.h"
#include "python/native/bindings.h"
#include "python/native/loading.h"

namespace loadcombine::python {
namespace {

// A stream, and the Python objects that its thread borrows. It is destroyed without the GIL.
struct LiveStream {
  ~LiveStream() {
    values.reset();
    if (IsFinalizing()) {
      borrowed.release();  // This thread may not be allowed into the interpreter.
      return;
    }
    const nb::gil_scoped_acquire held;
    borrowed.reset();
  }

  nb::object borrowed;
  Progress progress;
  std::optional<ValueStream> values;
};

// Needs the GIL, and releases it. The garbage collector can call this on the stream's own thread,
// or on one that the stream waits for, such as fsspec's. So another thread does the joining, and
// the wait for that one is bounded.
void StopStream(std::unique_ptr<LiveStream> stream) noexcept {
  constexpr std::chrono::seconds kMaxWait{1};
  LiveStream* const owned = stream.release();
  if (owned == nullptr || IsFinalizing()) return;  // Its thread may never run again.

  const nb::gil_scoped_release released;
  std::future<void> stopped;
  try {
    std::packaged_task<void()> stop([owned] { delete owned; });
    stopped = stop.get_future();
    std::thread(std::move(stop)).detach();
  } catch (const std::exception&) {
    delete owned;
    return;
  }
  stopped.wait_for(kMaxWait);
}

// The GIL guards its members.
class StreamOfValues {
 public:
  // `borrowed` keeps alive the model's sources and `device`.
  StreamOfValues(const Model& model, LoadOptions options, const Selection& selection,
                 std::uint64_t buffer_bytes, const PythonDevice* device, nb::object borrowed)
      : cast_type_(CastTypeOf(options)),
        allocator_error_(device != nullptr ? device->allocator_error : nullptr) {
    auto stream = std::make_unique<LiveStream>();
    stream->borrowed = std::move(borrowed);
    options.selection = selection;
    options.progress = [last = &stream->progress](const Progress& progress) {
      *last = progress;
      return true;
    };

    try {
      Run([&]() -> absl::Status {
        LC_ASSIGN_OR_RETURN(stream->values, ValueStream::Open(model, options, buffer_bytes));
        return absl::OkStatus();
      });
    } catch (const std::exception&) {
      StopStream(std::move(stream));  // Ctrl-C can come after its thread has started.
      throw;
    }
    stream_ = std::move(stream);
  }

  StreamOfValues(const StreamOfValues&) = delete;
  StreamOfValues& operator=(const StreamOfValues&) = delete;
  ~StreamOfValues() { Close(); }

  // A record and its value, or None after the last. Any failure closes the stream.
  nb::object Next() {
    if (has_ended_) return nb::none();
    if (is_closed_) throw nb::value_error("the stream is closed");
    if (stream_ == nullptr) throw nb::value_error("the stream is already being read");

    // The call owns the stream, so a Close from another thread or a signal handler leaves it alone.
    std::unique_ptr<LiveStream> stream = std::move(stream_);
    try {
      nb::object next = NextOf(*stream);
      has_ended_ = next.is_none();
      if (!has_ended_ && !is_closed_) stream_ = std::move(stream);
      StopStream(std::move(stream));
      return next;
    } catch (const std::exception&) {
      is_closed_ = true;
      StopStream(std::move(stream));
      throw;
    }
  }

  void Close() {
    is_closed_ = true;
    StopStream(std::move(stream_));
  }

  std::pair<std::uint64_t, std::optional<std::uint64_t>> progress() const {
    return {progress_.done, progress_.total};
  }

 private:
  nb::object NextOf(LiveStream& stream) {
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): the constructor has set it.
    ValueStream& values = *stream.values;
    auto next = WithoutGil([&] { return values.Next(); });
    if (callback_error) std::rethrow_exception(std::exchange(callback_error, nullptr));
    // After a failure the stream's thread has ended, so its exception can be read.
    if (absl::IsCancelled(next.status()) && allocator_error_ && *allocator_error_)
      std::rethrow_exception(std::exchange(*allocator_error_, nullptr));

    std::optional<StreamedValue> value = ValueOrRaise(std::move(next));
    progress_ = stream.progress;
    if (!value) return nb::none();
    const std::uint64_t known = std::exchange(overflows_, values.overflows());
    if (overflows_ > known) WarnAboutOverflows(value->record, overflows_ - known, {cast_type_});
    return nb::make_tuple(std::move(value->record), ToPython(std::move(value->value)));
  }

  DataType cast_type_;
  std::shared_ptr<std::exception_ptr> allocator_error_;
  std::unique_ptr<LiveStream> stream_;  // Null during Next, and once it is closed or has ended.
  Progress progress_;
  std::uint64_t overflows_ = 0;  // Those that have been warned about.
  bool is_closed_ = false;
  bool has_ended_ = false;
};

// A number of bytes, written as in a limit.
std::optional<std::uint64_t> ParseSize(const std::string& text) {
  Limits limits = Limits::Defaults();
  if (text.find(',') != text.npos || !limits.Set("memory=" + text).ok()) return std::nullopt;
  return limits.Get(Limit::kMemory);
}

}  // namespace

void BindStreaming(nb::module_& module) {
  using nb::arg;
  module.def("parse_size", ParseSize);
  nb::class_<StreamOfValues>(module, "Stream")
      .def(nb::init<const Model&, LoadOptions, const Selection&, std::uint64_t, const PythonDevice*,
                    nb::object>(),
           arg(), arg(), arg(), arg(), arg().none(), arg())
      .def("next", &StreamOfValues::Next)
      .def("close", &StreamOfValues::Close)
      .def("progress", &StreamOfValues::progress);
}

}  // namespace loadcombine::python
