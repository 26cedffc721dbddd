// A Python file system as a tree of remote sources. _remote/ has the other side.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <string_view>
#include <vector>

#include "core/platform/paths.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "python/native/bindings.h"

namespace loadcombine::python {
namespace {

namespace fs = std::filesystem;

// _remote/ raises a loadcombine.Error where it knows the kind of a failure.
absl::Status StatusOfException(const nb::python_error& error) {
  if (error.matches(PyExc_MemoryError)) return absl::ResourceExhaustedError("out of memory");
  absl::Status status = Unavailable(Printable(nb::str(error.value()).c_str()));
  const std::string name = nb::str(nb::getattr(error.value(), "kind", nb::none())).c_str();
  for (const ErrorKind kind : {ErrorKind::kMissing, ErrorKind::kTruncated, ErrorKind::kChanged}) {
    if (name == NameOf(kind)) return WithErrorKind(kind, status);
  }
  return status;
}

// Runs Python code from any thread. An Exception becomes a status, so that the pipeline can name
// the record. Only the main thread gets a KeyboardInterrupt, which is rethrown once the load has
// stopped.
template <typename Work>
absl::Status CallRemote(Work work) {
  absl::Status status;
  const auto guarded = [&] {
    try {
      work();
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
      status = StatusOfException(error);
    }
  };
  LC_RETURN_IF_ERROR(CheckInterruption());
  if (callback_error || !CallPython(guarded))
    return absl::CancelledError("the load was interrupted");
  if (!status.ok()) LC_RETURN_IF_ERROR(CheckInterruption());  // That ends a wait with an Exception.
  return status;
}

class RemoteSource final : public ByteSource {
 public:
  // Needs the GIL.
  RemoteSource(std::string name, nb::object file)
      : ByteSource(std::move(name)),
        file_(std::move(file)),
        size_(nb::cast<std::uint64_t>(file_.attr("size"))) {}
  ~RemoteSource() override {
    if (IsFinalizing()) {
      file_.release();  // This thread may not be allowed into the interpreter.
      return;
    }
    const nb::gil_scoped_acquire held;
    file_.reset();
  }

  std::optional<std::uint64_t> size() const override { return size_; }
  bool is_remote() const override { return true; }

  absl::StatusOr<std::size_t> Read(std::uint64_t offset, std::span<std::byte> out) override {
    if (offset >= size_ || out.empty()) return 0;
    const std::size_t count = std::min<std::uint64_t>(out.size(), size_ - offset);
    LC_RETURN_IF_ERROR(CallRemote([&] {
      char* const data = reinterpret_cast<char*>(out.data());
      const auto size = static_cast<Py_ssize_t>(count);
      file_.attr("read")(offset, Steal(PyMemoryView_FromMemory(data, size, PyBUF_WRITE)));
    }));
    return count;
  }

  absl::Status CheckUnchanged() const override {
    return CallRemote([&] { file_.attr("check_unchanged")(); });
  }

 private:
  nb::object file_;
  std::uint64_t size_;
};

// Unlike most trees, it may be used from several threads at once.
class RemoteTree final : public FileTree {
 public:
  explicit RemoteTree(nb::handle tree) : tree_(tree) {}

  absl::StatusOr<Kind> KindOf(const fs::path& path) const override {
    std::string kind;
    LC_RETURN_IF_ERROR(Annotate(Printable(StringOf(path)), CallRemote([&] {
                                  kind = nb::cast<std::string>(
                                      tree_.attr("kind_of")(ToStr(StringOf(path))));
                                })));
    return kind == "file" ? Kind::kFile : kind == "directory" ? Kind::kFolder : Kind::kAbsent;
  }

  absl::StatusOr<std::vector<std::string>> List(const fs::path& folder) const override {
    std::vector<std::string> names;
    LC_RETURN_IF_ERROR(CallRemote([&] {
      names = nb::cast<std::vector<std::string>>(tree_.attr("names_in")(ToStr(StringOf(folder))));
    }));
    return names;
  }

  absl::StatusOr<std::shared_ptr<ByteSource>> Open(const fs::path& path) const override {
    const std::string name = Printable(StringOf(path));
    std::shared_ptr<ByteSource> source;
    LC_RETURN_IF_ERROR(Annotate(name, CallRemote([&] {
                                  source = std::make_shared<RemoteSource>(
                                      name, tree_.attr("open")(ToStr(StringOf(path))));
                                })));
    return WithReadAhead(source);
  }

  bool is_thread_safe() const override { return true; }

 private:
  nb::handle tree_;
};

}  // namespace

std::unique_ptr<FileTree> TreeOf(nb::handle tree) { return std::make_unique<RemoteTree>(tree); }

void BindRemote(nb::module_& module) {
  module.def("is_interrupted", [] { return !CheckInterruption().ok(); });
}

}  // namespace loadcombine::python
