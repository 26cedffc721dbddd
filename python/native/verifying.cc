// Hashing a model's files as they are read, and verifying it, with the GIL released.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "core/platform/paths.h"
#include "frontend/advice.h"
#include "loadcombine/convert/verify.h"
#include "python/native/bindings.h"
#include "python/native/callback_source.h"

namespace loadcombine::python {
namespace {

// It opens as NestedModel does, and gives no tree unless it keeps the structure.
struct PythonHashChecker {
  template <typename... Arguments>
  NestedModel Open(const Arguments&... arguments) {
    if (keeps_structure) return Run([&] { return checker.OpenNested(arguments...); });
    return {Run([&] { return checker.Open(arguments...); })};
  }

  HashChecker checker;
  bool keeps_structure;
};

void MakeHashChecker(PythonHashChecker* self, std::optional<std::filesystem::path> sums,
                     bool covers_folder, std::size_t threads, bool keeps_structure) {
  new (self)
      PythonHashChecker{HashChecker({std::move(sums), covers_folder, threads}), keeps_structure};
}

NestedModel HashedFromPath(PythonHashChecker& self, const std::filesystem::path& path,
                           const OpenOptions& options, nb::handle remote) {
  const std::unique_ptr<FileTree> files = remote.is_none() ? nullptr : TreeOf(remote);
  return self.Open(path, options, files ? *files : LocalFiles());
}

NestedModel HashedFromMemory(PythonHashChecker& self, const Bytes& bytes,
                             const OpenOptions& options) {
  return self.Open(OpenMemory(ViewOf(bytes)), options);
}

NestedModel HashedFromDescriptor(PythonHashChecker& self, int descriptor,
                                 const std::filesystem::path& name, const OpenOptions& options) {
  return self.Open(ValueOrRaise(OpenDescriptor(descriptor, StringOf(name))), options);
}

NestedModel HashedFromStream(PythonHashChecker& self, nb::handle fill, const OpenOptions& options) {
  const std::shared_ptr<ByteSource> stream = std::make_shared<CallbackSource>(fill);
  return self.Open(stream, options);
}

// The fields of Python's FileHash, in their order.
nb::tuple FileHashToPython(const FileHash& hash) {
  const nb::object file = ToStr(StringOf(hash.file));
  if (!hash.comparison) return nb::make_tuple(file, NameOf(hash.status));
  const HashComparison& compared = *hash.comparison;
  return nb::make_tuple(file, NameOf(hash.status), NameOf(compared.origin),
                        ToStr(StringOf(compared.origin_file)), NameOf(compared.algorithm),
                        compared.expected, compared.actual);
}

// The fields of Python's Finding, in their order.
nb::tuple FindingToPython(const Finding& finding) {
  return nb::make_tuple(ToStr(finding.name), finding.elements, finding.nans, finding.infinities,
                        finding.first_not_finite, finding.zeros, finding.longest_zero_run,
                        finding.longest_zero_run_start, finding.is_expected);
}

// The files, and the warnings that a load gives.
nb::tuple CheckHashes(PythonHashChecker& self) {
  HashReport report = Run([&] { return self.checker.Check(); });
  if (report.no_hash_warning) report.warnings.push_back(*report.no_hash_warning);
  return nb::make_tuple(ListOfEach(report.files, FileHashToPython),
                        ListOfEach(report.warnings, ToStr));
}

nb::dict VerifyHashed(PythonHashChecker& self, const Model& model, const LoadOptions& reading,
                      bool scan, nb::handle progress) {
  VerifyOptions options{.scan = scan, .reading = reading};
  std::uint64_t total = 0;
  options.reading.progress = [&, report = ProgressReporter(progress)](const Progress& now) mutable {
    total = now.total.value_or(now.done);
    return report(now);
  };
  Verified verified = Run([&] { return VerifyModel(model, self.checker, options); });
  if (!progress.is_none()) progress(total, total);

  const Loaded& loaded = verified.loaded;
  std::uint64_t bytes = 0;
  for (const Record& record : loaded.records) bytes += record.bytes;
  for (std::string& warning :
       frontend::DroppedTokenWarnings(loaded, {.exact_vocab = "vocab=\"exact\""}))
    verified.warnings.push_back(std::move(warning));

  nb::dict fields;
  fields["format"] = ToStr(FormatOf(model, loaded.records));
  fields["records"] = loaded.records.size();
  fields["bytes"] = bytes;
  fields["digest"] = ToStr(loaded.digest);
  fields["has_checksums"] = verified.has_checksums;
  fields["hashes_cover_weights"] = verified.hashes.covers_weights;
  fields["hashes"] = ListOfEach(verified.hashes.files, FileHashToPython);
  fields["unverified"] = ListOfEach(verified.unverified, ToStr);
  fields["findings"] =
      verified.scan ? ListOfEach(verified.scan->findings, FindingToPython) : nb::list();
  fields["warnings"] = ListOfEach(verified.warnings, ToStr);
  return fields;
}

}  // namespace

void BindVerifying(nb::module_& module) {
  using nb::arg;
  nb::class_<PythonHashChecker>(module, "HashChecker")
      .def("__init__", MakeHashChecker, arg().none(), arg(), arg(), arg())
      .def("from_path", HashedFromPath, arg(), arg(), arg().none())
      .def("from_memory", HashedFromMemory, nb::keep_alive<0, 2>(), nb::keep_alive<1, 2>())
      .def("from_descriptor", HashedFromDescriptor)
      .def("from_stream", HashedFromStream, nb::keep_alive<0, 2>(), nb::keep_alive<1, 2>())
      .def("check", CheckHashes)
      .def("verify", VerifyHashed, arg(), arg(), arg(), arg().none());
}

}  // namespace loadcombine::python
