// A program has two tables of tensors, and PyTorch has stored them in three ways:
//
//   up to 2.7   serialized_state_dict.pt                   a file from torch.save
//   2.8         FOLDER/data/weights/PROGRAM.pt             the same
//   later       FOLDER/data/weights/PROGRAM_weights_config.json, and a member for each storage
#include "convert/formats/pt2/pt2.h"

#include <algorithm>
#include <iterator>
#include <unordered_set>

#include "convert/formats/carried_metadata.h"
#include "convert/formats/members.h"
#include "convert/formats/omissions.h"
#include "convert/formats/pt2/payload_config.h"
#include "convert/views/gatherer.h"
#include "core/interruption.h"
#include "core/saturating.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/diagnosis/names.h"

namespace loadcombine {
namespace {

constexpr const char* kFlatPt2Program = "serialized_exported_program.json";
constexpr std::string_view kDefaultPt2Program = "model";

// A program's weights or its constants.
struct Pt2Table {
  std::string program;
  std::string_view entry;  // As the attribute of an ExportedProgram is called.
  std::string member;      // A config, or a file from torch.save.
  bool has_config = false;
  bool is_chosen = false;

  std::string path() const { return Cat(program, ".", entry); }
};

// Lists the members, unless the first shows that this is another kind of zip.
absl::StatusOr<bool> ListPt2Members(ZipListing& zip, ZipMembers& members) {
  LC_ASSIGN_OR_RETURN(const ArchiveEntry* first, zip.At(0));
  if (first != nullptr && (first->name.starts_with("serialized_") || first->name == "version")) {
    LC_RETURN_IF_ERROR(members.ListAll());
    return members.Contains(kFlatPt2Program);
  }
  LC_ASSIGN_OR_RETURN(const bool has_one_folder, members.ListOnlyFolder());
  return has_one_folder && members.Contains("archive_format") &&
         members.Contains("archive_version");
}

class Pt2Reader {
 public:
  // Borrows all. The members are listed.
  Pt2Reader(const ByteSource& file, ZipMembers& members, const OpenOptions& options)
      : file_(file), members_(members), options_(options) {}

  absl::StatusOr<Checkpoint> Read() && {
    LC_RETURN_IF_ERROR(members_.Locate());
    if (members_.Contains(kFlatPt2Program)) {
      FindFlatTables();
    } else {
      LC_RETURN_IF_ERROR(CheckArchiveFormat());
      LC_RETURN_IF_ERROR(FindTables());
    }
    LC_RETURN_IF_ERROR(members_.UseFormatMembers());
    LC_RETURN_IF_ERROR(ChooseTables());

    for (const Pt2Table& table : tables_) {
      LC_RETURN_IF_ERROR(table.has_config ? ReadConfigTable(table) : ReadPickledTable(table));
    }
    DismissOtherMembers();
    LC_RETURN_IF_ERROR(members_.Finish(checkpoint_));
    checkpoint_.context[kLayoutKey] = kTorchLayout;
    return std::move(checkpoint_);
  }

 private:
  absl::Status CheckArchiveFormat() {
    LC_ASSIGN_OR_RETURN(const std::string format, members_.ReadText("archive_format"));
    LC_ASSIGN_OR_RETURN(const std::string version, members_.ReadText("archive_version"));
    if (format == "pt2" && version == "0") return absl::OkStatus();
    constexpr std::size_t kMaxShown = 32;
    return Unsupported("this archive is of the format \"", Printable(format.substr(0, kMaxShown)),
                       "\" in version \"", Printable(version.substr(0, kMaxShown)),
                       "\", and only version 0 of pt2 is read");
  }

  // The first versions named these .json, and had no constants.
  void FindFlatTables() {
    for (const std::string_view entry : {"state_dict", "constants"}) {
      std::string member = Cat("serialized_", entry, ".json");
      if (!members_.Contains(member)) member = Cat("serialized_", entry, ".pt");
      if (entry == "state_dict" || members_.Contains(member))
        tables_.push_back({Cat(kDefaultPt2Program), entry, member});
    }
  }

  absl::Status FindTables() {
    constexpr std::string_view kFolder = "models/", kSuffix = ".json";
    for (const std::string& name : members_.NamesStartingWith(Cat(kFolder))) {
      if (!name.ends_with(kSuffix)) continue;
      const std::string program =
          name.substr(kFolder.size(), name.size() - kFolder.size() - kSuffix.size());
      AddTable(program, "state_dict", "weights");
      AddTable(program, "constants", "constants");
    }
    if (!tables_.empty()) return absl::OkStatus();
    if (members_.NamesStartingWith("data/aotinductor/").empty())
      return Unsupported("this .pt2 archive holds no exported program");
    return Unsupported(
        "this is a package of AOTInductor's compiled code, which is not supported; save the "
        "program with torch.export.save");
  }

  void AddTable(const std::string& program, std::string_view entry, std::string_view folder) {
    const std::string stem = Cat("data/", folder, "/", program);
    const bool has_config = !members_.Contains(stem + ".pt");
    tables_.push_back({program, entry,
                       has_config ? Cat(stem, "_", folder, "_config.json") : stem + ".pt",
                       has_config});
  }

  // By default, the program that torch.export.load gives.
  absl::Status ChooseTables() {
    const bool has_default =
        std::ranges::count(tables_, kDefaultPt2Program, &Pt2Table::program) > 0;
    const std::string wanted = options_.entry.value_or(has_default ? Cat(kDefaultPt2Program) : ".");
    std::set<std::string> programs;
    std::vector<std::string> paths;
    for (Pt2Table& table : tables_) {
      paths.push_back(table.path());
      table.is_chosen = wanted == "." || wanted == table.program || wanted == table.entry ||
                        wanted == paths.back();
      if (table.is_chosen) {
        programs.insert(table.program);
      } else if (options_.entry) {
        checkpoint_.omitted.push_back({table.path(), kAnotherEntryChosen, /*is_harmless=*/true});
      } else {
        checkpoint_.omitted.push_back(
            {table.path(),
             "only the program \"model\" is read; name another as the entry, or \".\" for all"});
      }
    }
    names_programs_ = programs.size() > 1;
    if (!programs.empty()) return absl::OkStatus();
    return absl::NotFoundError(
        Cat("there is no entry \"", Printable(wanted), "\", only ", ListOfNames(paths)));
  }

  // One that is not chosen is read only so far as to account for its members.
  absl::Status ReadConfigTable(const Pt2Table& table) {
    LC_ASSIGN_OR_RETURN(const std::string text, members_.ReadText(table.member));
    const auto payloads = ParsePayloadConfig(text, options_.limits);
    LC_RETURN_IF_ERROR(Annotate(Printable(table.member), payloads.status()));

    const std::string folder = table.entry == "constants" ? "data/constants/" : "data/weights/";
    for (const Pt2Payload& payload : *payloads) {
      LC_RETURN_IF_ERROR(CheckInterruptionAt(&payload - payloads->data()));
      const std::string member = folder + payload.member;
      LC_RETURN_IF_ERROR(
          table.is_chosen ? Annotate(Printable(payload.name), ReadPayload(table, payload, member))
                          : members_.Use(member).status());
    }
    return absl::OkStatus();
  }

  absl::Status ReadPayload(const Pt2Table& table, const Pt2Payload& payload,
                           const std::string& member) {
    LC_ASSIGN_OR_RETURN(const StorageBytes* bytes, UseExisting(member));
    if (!payload.tensor) {
      checkpoint_.omitted.push_back({NameIn(table, payload.name), "it is not a tensor"});
      return absl::OkStatus();
    }
    if (payload.is_pickled) return AddTorchFile(table, member, *bytes, payload.name);

    LC_ASSIGN_OR_RETURN(Record record, RecordOfPayload(*payload.tensor, *bytes));
    return Add(NameIn(table, payload.name), gatherer_.Resolve(std::move(record)));
  }

  absl::Status ReadPickledTable(const Pt2Table& table) {
    LC_ASSIGN_OR_RETURN(const StorageBytes* bytes, UseExisting(table.member));
    if (!table.is_chosen || bytes->bytes == 0) return absl::OkStatus();
    absl::Status status = AddTorchFile(table, table.member, *bytes, "");

    // Constants can all be objects of other kinds.
    if (table.entry != "constants" || ErrorKindOf(status) != ErrorKind::kUnsupported) return status;
    checkpoint_.omitted.push_back({table.path(), Cat(status.message())});
    return absl::OkStatus();
  }

  // Adds the tensors of a file from torch.save, under `prefix` if there is one.
  absl::Status AddTorchFile(const Pt2Table& table, const std::string& member,
                            const StorageBytes& bytes, const std::string& prefix) {
    if (!torch_files_.insert(member).second)
      return DataLoss(Printable(member), " is listed twice; the file is damaged");
    const std::string name = Cat(file_.name(), "/", Printable(member));
    LC_ASSIGN_OR_RETURN(
        const InputFile inner,
        InputFile::From(OpenRange(bytes.source, bytes.offset, bytes.bytes, name), options_.limits));
    const Format& torch = FormatNamed("torch");
    LC_ASSIGN_OR_RETURN(const bool is_torch, torch.recognize(inner));
    if (!is_torch)
      return DataLoss(Printable(member), " is not from torch.save; the file is damaged");
    LC_RETURN_IF_ERROR(CountUnpackedBytes(inner));

    LC_ASSIGN_OR_RETURN(Checkpoint read,
                        ReadCheckpoint(torch, inner, {.limits = options_.limits, .entry = "."}));
    for (Record& record : read.records) {
      const std::string own = record.name.value_or("");
      const std::string whole = Cat(prefix, prefix.empty() || own.empty() ? "" : ".", own);
      LC_RETURN_IF_ERROR(Add(NameIn(table, whole), std::move(record)));
    }
    if (read.verify_checksums) members_.ReplaceCrc(member, std::move(read.verify_checksums));
    std::ranges::move(read.omitted, std::back_inserter(checkpoint_.omitted));
    std::ranges::move(read.warnings, std::back_inserter(checkpoint_.warnings));
    return absl::OkStatus();
  }

  // The zips inside share one allowance.
  absl::Status CountUnpackedBytes(const InputFile& inner) {
    for (std::size_t position = 0; inner.zip; ++position) {
      LC_ASSIGN_OR_RETURN(const ArchiveEntry* entry, inner.zip->At(position));
      if (entry == nullptr) break;
      unpacked_bytes_ = SaturatingAdd(unpacked_bytes_, entry->size);
    }
    return CheckExpansion(options_.limits, file_.size().value_or(0), unpacked_bytes_);
  }

  absl::StatusOr<const StorageBytes*> UseExisting(const std::string& member) {
    LC_ASSIGN_OR_RETURN(const StorageBytes* bytes, members_.Use(member));
    if (bytes != nullptr) return bytes;
    return DataLoss(Printable(member), " is not in the file, which is incomplete or damaged");
  }

  std::string NameIn(const Pt2Table& table, const std::string& name) const {
    return names_programs_ ? Cat(table.program, ".", name) : name;
  }

  absl::Status Add(std::string name, Record record) {
    record.name = std::move(name);
    checkpoint_.records.push_back(std::move(record));
    return options_.limits.Check(Limit::kRecords, checkpoint_.records.size());
  }

  void DismissOtherMembers() {
    for (const char* prefix : {"models/", "data/sample_inputs/", "extra/", "extra_files/",
                               kFlatPt2Program, "serialized_example_inputs."}) {
      for (const std::string& name : members_.NamesStartingWith(prefix))
        members_.Dismiss(name, "only a program's weights and constants are read");
    }
  }

  const ByteSource& file_;
  ZipMembers& members_;
  const OpenOptions& options_;
  const Gatherer gatherer_;
  std::vector<Pt2Table> tables_;
  bool names_programs_ = false;  // Several are chosen, so a tensor's name starts with its own.
  std::unordered_set<std::string> torch_files_;  // The members that were read as such.
  std::uint64_t unpacked_bytes_ = 0;             // Of their own members.
  Checkpoint checkpoint_;
};

}  // namespace

absl::StatusOr<bool> IsPt2File(const InputFile& file) {
  if (!file.zip) return false;
  ZipMembers members(*file.zip);
  return ListPt2Members(*file.zip, members);
}

absl::StatusOr<Checkpoint> ReadPt2(const InputFile& file, const OpenOptions& options) {
  ZipMembers members(*file.zip);
  LC_RETURN_IF_ERROR(ListPt2Members(*file.zip, members).status());
  return Pt2Reader(*file.source, members, options).Read();
}

}  // namespace loadcombine
