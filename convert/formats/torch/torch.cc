// Each container holds a pickle, and the storages that it refers to.
#include "convert/formats/torch/torch.h"

#include <map>
#include <unordered_map>

#include "convert/archive/archive_reader.h"
#include "convert/formats/carried_metadata.h"
#include "convert/formats/members.h"
#include "convert/formats/omissions.h"
#include "convert/formats/pickle/nested_checkpoint.h"
#include "convert/formats/pickle/state_dict.h"
#include "convert/formats/torch/unpacked.h"
#include "core/interruption.h"
#include "serialize/diagnosis/diagnosis.h"
#include "serialize/diagnosis/names.h"
#include "serialize/io/file_type.h"

namespace loadcombine {
namespace {

absl::StatusOr<Checkpoint> TorchCheckpoint(const Pickle& pickle, const PickledFile& file,
                                           const OpenOptions& options) {
  LC_ASSIGN_OR_RETURN(StateDict state, ReadStateDict(pickle, file, options));
  return Checkpoint{{{.context = {{kLayoutKey, kTorchLayout}}}, std::move(state.records)},
                    std::move(state.omitted),
                    std::move(state.warnings)};
}

absl::StatusOr<Checkpoint> NestedTorchCheckpoint(const Pickle& pickle, const PickledFile& file,
                                                 const OpenOptions& options) {
  LC_ASSIGN_OR_RETURN(PickledTree read, ReadPickledTree(pickle, file, options.limits));
  LC_ASSIGN_OR_RETURN(Checkpoint checkpoint, NestedCheckpoint(std::move(read), options));
  checkpoint.context[kLayoutKey] = kTorchLayout;
  if (SaysItIsOfOneRank(pickle.top())) checkpoint.omitted.push_back(OmittedRanks());
  return checkpoint;
}

// One of the two above.
using ObjectReader = decltype(&TorchCheckpoint);

// False for an archive of something else.
absl::StatusOr<bool> ListTorchZip(ZipMembers& members) {
  LC_ASSIGN_OR_RETURN(const bool has_one_folder, members.ListOnlyFolder());
  return has_one_folder && members.Contains(kTorchPickleName) &&
         members.Contains(members.VersionName());
}

absl::Status CheckIsNotTorchScript(const Members& members) {
  if (!members.Contains("constants.pkl")) return absl::OkStatus();
  return Unsupported(
      "this is a TorchScript program; save torch.jit.load(...).state_dict() instead");
}

// The members are a zip's, or the files that it was unpacked to. `name` is the input's.
absl::StatusOr<Checkpoint> ReadTorchMembers(Members& members, const std::string& name,
                                            ObjectReader read_objects, const OpenOptions& options) {
  LC_ASSIGN_OR_RETURN(std::string text, members.ReadText(kTorchPickleName));
  LC_RETURN_IF_ERROR(members.UseFormatMembers());
  PickledFile file{OwnMemory(std::move(text), name)};
  LC_ASSIGN_OR_RETURN(const StorageBytes* stored, members.Use(kTorchPickleName));
  if (stored->checksums) file.pickle_checksums = std::make_shared<RangeChecksums>();

  Cursor cursor(*file.pickle);
  const absl::StatusOr<std::unique_ptr<Pickle>> pickle = Pickle::Read(cursor, options.limits);
  LC_RETURN_IF_ERROR(Annotate(kTorchPickleName, pickle.status()));

  std::unordered_map<std::string_view, const StorageBytes*> storages;
  for (const Pickled& object : (*pickle)->objects()) {
    if (!IsStorageId(object)) continue;
    LC_RETURN_IF_ERROR(CheckInterruption());
    const std::string_view key = object[0][2].text().value_or("");
    LC_ASSIGN_OR_RETURN(storages[key], members.Use(Cat("data/", key)));
  }
  file.find_storage = [&](std::string_view key) { return storages[key]; };

  LC_ASSIGN_OR_RETURN(Checkpoint checkpoint, read_objects(**pickle, file, options));
  LC_RETURN_IF_ERROR(members.Finish(checkpoint));
  if (const std::uint64_t rest = stored->bytes - cursor.offset(); rest > 0) {
    checkpoint.omitted.push_back(
        OmittedBytes({cursor.offset(), rest}, "data.pkl goes on after its pickle"));
  }
  return checkpoint;
}

absl::StatusOr<Checkpoint> ReadTorchZip(const InputFile& file, ObjectReader read_objects,
                                        const OpenOptions& options) {
  ZipMembers members(*file.zip);
  LC_RETURN_IF_ERROR(ListTorchZip(members).status());
  LC_RETURN_IF_ERROR(CheckIsNotTorchScript(members));
  LC_RETURN_IF_ERROR(members.Locate());
  return ReadTorchMembers(members, file.source->name(), read_objects, options);
}

absl::StatusOr<Checkpoint> ReadUnpackedTorch(const InputFile& file, const Directory& folder,
                                             ObjectReader read_objects,
                                             const OpenOptions& options) {
  UnpackedMembers members(folder, file.source, options.limits);
  LC_RETURN_IF_ERROR(members.List());
  LC_RETURN_IF_ERROR(CheckIsNotTorchScript(members));
  return ReadTorchMembers(members, file.source->name(), read_objects, options);
}

// Five pickles in a row, and then each storage after the count of its elements.
absl::StatusOr<Checkpoint> ReadLegacyTorch(const std::shared_ptr<ByteSource>& file,
                                           ObjectReader read_objects, const OpenOptions& options) {
  Cursor cursor(*file);
  std::array<std::unique_ptr<Pickle>, 5> pickles;
  for (auto& pickle : pickles) {
    LC_ASSIGN_OR_RETURN(pickle, Pickle::Read(cursor, options.limits));
  }
  const auto& [magic, version, machine, objects, keys] = pickles;
  if (version->top().integer() != 1001)
    return Unsupported("this is an unknown version of PyTorch's legacy format");
  if (machine->top().Find("little_endian").integer() != 1) return BigEndianTorchFile();

  std::map<std::string_view, StorageId> ids;
  for (const Pickled& object : objects->objects()) {
    if (!IsStorageId(object)) continue;
    LC_ASSIGN_OR_RETURN(const StorageId id, ParseStorageId(object));
    ids.emplace(id.key, id);
  }
  std::map<std::string_view, StorageBytes> storages;
  for (const Pickled* key : keys->top().items()) {
    const auto id = ids.extract(key->text().value_or(""));
    const std::uint64_t offset = cursor.offset();
    LC_ASSIGN_OR_RETURN(const auto count, cursor.Read<std::uint64_t>("a storage's count"));
    if (id.empty() || count != id.mapped().count) {
      return DataLoss("the storage at offset ", offset,
                      " is not as the pickle describes it; the file is damaged");
    }
    storages[id.key()] = {file, cursor.offset(), id.mapped().bytes};
    LC_RETURN_IF_ERROR(cursor.Skip(id.mapped().bytes, "a storage"));
  }
  LC_RETURN_IF_ERROR(CheckEndsAt(*file, cursor.offset()));

  const auto find_storage = [&](std::string_view key) -> const StorageBytes* {
    const auto storage = storages.find(key);
    return storage != storages.end() ? &storage->second : nullptr;
  };
  return read_objects(*objects, {file, find_storage}, options);
}

absl::StatusOr<Checkpoint> ReadEitherContainer(const InputFile& file, ObjectReader read_objects,
                                               const OpenOptions& options) {
  if (!file.zip && file.directory && !StartsLikeLegacyTorch(file.head))
    return ReadUnpackedTorch(file, *file.directory, read_objects, options);
  if (!file.zip) return ReadLegacyTorch(file.source, read_objects, options);
  absl::StatusOr<Checkpoint> read = ReadTorchZip(file, read_objects, options);
  if (file.zip->archive().zip->extent.offset == 0) return read;

  // A distributed checkpoint has a zip for each tensor or other value, end to end and unnamed.
  const bool is_bare = read.ok() ? read->records.size() == 1 && !read->records[0].name
                                 : ErrorKindOf(read.status()) == ErrorKind::kUnsupported;
  const bool has_suffix = file.source->name().ends_with(".distcp");
  if (!is_bare && !has_suffix) return read;
  return Unsupported("it has several zip archives end to end, so ",
                     has_suffix ? "" : "either torch.save was called on it several times, or ",
                     kDistributedTorchDiagnosis);
}

}  // namespace

absl::StatusOr<bool> IsTorchFile(const InputFile& file) {
  if (file.zip) {
    ZipMembers members(*file.zip);
    return ListTorchZip(members);
  }
  if (StartsLikeLegacyTorch(file.head)) return true;
  if (!file.directory || PathInNameOf(*file.source).filename() != kTorchPickleName) return false;
  return IsUnpackedTorchZip(*file.directory);
}

absl::StatusOr<Checkpoint> ReadTorch(const InputFile& file, const OpenOptions& options) {
  return ReadEitherContainer(file, TorchCheckpoint, options);
}

absl::StatusOr<Checkpoint> ReadNestedTorch(const InputFile& file, const OpenOptions& options) {
  return ReadEitherContainer(file, NestedTorchCheckpoint, options);
}

}  // namespace loadcombine
