// Files whose layout Python knows: loading ranges of one, and writing one atomically.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "convert/views/payloads.h"
#include "core/status.h"
#include "python/native/bindings.h"
#include "python/native/loading.h"
#include "python/native/writing.h"
#include "serialize/io/atomic_file.h"
#include "serialize/save/payload_copier.h"

namespace loadcombine::python {
namespace {

Record RecordOfRange(std::shared_ptr<ByteSource> source, std::uint64_t offset,
                     std::uint64_t bytes) {
  return {.source = std::move(source),
          .offset = offset,
          .bytes = bytes,
          .dtype = DataType::kUInt8,
          .shape = {static_cast<std::int64_t>(bytes)}};
}

// An offset, a size and, for Latin-1 text that is stored as UTF-8, the number of characters.
using ByteRange = std::tuple<std::uint64_t, std::uint64_t, std::optional<std::uint64_t>>;

// A load fails if the file has changed since this was made.
class RangeLoader {
 public:
  explicit RangeLoader(Bytes bytes)
      : bytes_(std::move(bytes)), source_(OpenMemory(ViewOf(bytes_))) {}
  RangeLoader(int descriptor, const nb::bytes& path)
      : source_(Run(
            [descriptor, name = FromBytes(path)] { return OpenDescriptor(descriptor, name); })) {}

  // A tensor of bytes for each range.
  nb::list LoadRanges(const std::vector<ByteRange>& ranges) const {
    const std::uint64_t size = source_->size().value_or(0);
    std::vector<Record> records;
    for (const auto& [offset, stored, decoded] : ranges) {
      if (offset > size || stored > size - offset || decoded > stored)
        Raise(Unavailable(source_->name(), ": a range passes the end of the file"));
      Record record = RecordOfRange(source_, offset, stored);
      record.number = records.size();
      if (decoded) {
        record.shape = {static_cast<std::int64_t>(*decoded)};
        record = DecodedFromLatin1(std::move(record), *decoded);
      }
      records.push_back(std::move(record));
    }
    return LoadValues(std::move(records), LoadOptions());
  }

 private:
  Bytes bytes_;
  std::shared_ptr<ByteSource> source_;
};

// An AtomicFile that is synced, fed by the write loop. Errors do not name the path. For one thread.
class OutputFile final : private PayloadReceiver {
 public:
  explicit OutputFile(const nb::bytes& path) {
    Run([this, name = FromBytes(path)] { return file_->Open(name); });
  }

  void Write(const Bytes& bytes) {
    RequireOpen();
    const Record record = RecordOfRange(OpenMemory(ViewOf(bytes)), 0, bytes.size());
    const Payload payload{&record, Conversion::Copy(DataType::kUInt8)};
    Run([&] { return copier_.Copy({&payload, 1}, *this); });
  }

  void Commit() {
    RequireOpen();
    Run([&] { return file_->Commit(); });
  }

  // Discards the file, unless it was committed.
  void Close() {
    const nb::gil_scoped_release released;
    file_.reset();
  }

 private:
  void RequireOpen() const {
    if (!file_) throw nb::value_error("the file is closed");
  }

  bool wants_sums() const override { return false; }
  absl::Status Begin(std::size_t /*index*/) override { return absl::OkStatus(); }
  absl::Status Append(std::span<const std::byte> bytes,
                      std::span<const std::uint64_t> /*sums*/) override {
    return file_->Append(bytes);
  }
  absl::Status End(std::size_t /*index*/, std::uint64_t /*overflows*/) override {
    return absl::OkStatus();
  }

  std::function<bool(const Progress&)> reporter_ = WriteReporter(nb::handle(Py_None));
  WriteProgress progress_{reporter_};
  PayloadCopier copier_{progress_};
  std::unique_ptr<AtomicFile> file_ =
      std::make_unique<AtomicFile>(/*overwrite=*/true, /*sync=*/true, progress_);
};

}  // namespace

void BindFiles(nb::module_& module) {
  nb::class_<RangeLoader>(module, "RangeLoader")
      .def(nb::init<Bytes>())
      .def(nb::init<int, const nb::bytes&>())
      .def("load", &RangeLoader::LoadRanges);
  nb::class_<OutputFile>(module, "OutputFile")
      .def(nb::init<const nb::bytes&>())
      .def("write", &OutputFile::Write)
      .def("commit", &OutputFile::Commit)
      .def("close", &OutputFile::Close);
}

}  // namespace loadcombine::python
