#include "convert/formats/members.h"

#include <algorithm>

#include "core/interruption.h"
#include "core/saturating.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/diagnosis/names.h"
#include "serialize/io/cursor.h"
#include "serialize/io/memory_source.h"
#include "serialize/load/range_verifier.h"

namespace loadcombine {
namespace {

const ChecksummedRange* CrcOf(const ArchiveEntry& entry) {
  return entry.checksums ? entry.checksums->ranges.front().get() : nullptr;
}

// PyTorch leaves a CRC at 0 where it has not seen the bytes.
bool LacksCrc(const ArchiveEntry& entry) {
  return entry.size > 0 && CrcOf(entry) != nullptr && CrcOf(entry)->expected == 0;
}

}  // namespace

absl::Status BigEndianTorchFile() {
  return Unsupported("this was saved on a big-endian machine, which is not supported");
}

absl::Status Members::UseFormatMembers() {
  for (const char* name :
       {VersionName(), ".format_version", ".storage_alignment", ".data/serialization_id"})
    LC_RETURN_IF_ERROR(Use(name).status());
  if (!Contains("byteorder")) return absl::OkStatus();
  LC_ASSIGN_OR_RETURN(const std::string order, ReadText("byteorder"));
  return order == "little" ? absl::OkStatus() : BigEndianTorchFile();
}

absl::StatusOr<std::string> Members::ReadWholeMember(const StorageBytes& member,
                                                     const Limits& limits) {
  LC_RETURN_IF_ERROR(limits.Check(Limit::kProgram, member.bytes));
  LC_RETURN_IF_ERROR(limits.Check(Limit::kMemory, member.bytes));
  return ReadAll(*OpenRange(member.source, member.offset, member.bytes, ""), limits,
                 Limit::kProgram);
}

absl::StatusOr<bool> ZipMembers::List(bool has_folder) {
  std::string top_folder;
  for (std::size_t position = 0;; ++position) {
    LC_RETURN_IF_ERROR(CheckInterruptionAt(position));
    LC_ASSIGN_OR_RETURN(const ArchiveEntry* entry, zip_.At(position));
    if (entry == nullptr) return true;

    if (has_folder) {
      const std::string folder = entry->name.substr(0, entry->name.find('/') + 1);
      if (position == 0) top_folder = folder;
      if (folder.empty() || folder != top_folder) return false;
    }
    if (!entry->is_file && !entry->is_folder) omitted_.push_back({entry->name, kUnusedMember});
    if (!entry->is_file) continue;
    const std::string name = entry->name.substr(top_folder.size());
    if (!members_.emplace(name, Member{position, *entry}).second) has_duplicates_ = true;
  }
}

absl::Status ZipMembers::Locate() {
  if (has_duplicates_) return DataLoss("two members have one name; the file is damaged");
  const std::uint64_t size = archive_.file->size().value_or(0);
  std::map<std::size_t, Member*> packed;
  std::uint64_t unpacked_bytes = 0;
  std::uint64_t all_bytes = 0;  // Members can overlap, and each is read whole to be verified.
  for (auto& [name, member] : members_) {
    const ArchiveEntry& entry = member.entry;
    all_bytes = SaturatingAdd(all_bytes, entry.size);
    if (!entry.offset) {
      packed[member.position] = &member;
      unpacked_bytes = SaturatingAdd(unpacked_bytes, entry.size);
      continue;
    }
    const std::uint64_t rest = size - std::min(*entry.offset, size);
    if (entry.size > rest) return CutShort(Printable(entry.name), *entry.offset, entry.size, rest);
    member.bytes = {archive_.file, *entry.offset, entry.size};
  }
  LC_RETURN_IF_ERROR(CheckExpansion(archive_.limits, size, all_bytes));
  LC_RETURN_IF_ERROR(archive_.limits.Check(Limit::kMemory, unpacked_bytes));
  return packed.empty() ? absl::OkStatus() : Unpack(packed);
}

absl::Status ZipMembers::Unpack(const std::map<std::size_t, Member*>& packed) {
  LC_ASSIGN_OR_RETURN(const auto reader, ArchiveReader::Open(archive_));
  const auto verified = std::make_shared<const RangeChecksums>();
  std::size_t passed = 0;
  for (const auto& [position, member] : packed) {
    for (; passed <= position; ++passed) LC_RETURN_IF_ERROR(reader->Next().status());
    absl::StatusOr<std::string> bytes = reader->ReadRest(archive_.limits, Limit::kMemory);
    LC_RETURN_IF_ERROR(Annotate(Printable(member->entry.name), bytes.status()));
    const std::size_t count = bytes->size();
    member->bytes = {OwnMemory(*std::move(bytes), archive_.file->name()), 0, count, verified};
    verified_otherwise_.insert(position);
  }
  return absl::OkStatus();
}

std::vector<std::string> ZipMembers::NamesStartingWith(const std::string& prefix) const {
  std::vector<std::string> names;
  for (auto member = members_.lower_bound(prefix);
       member != members_.end() && member->first.starts_with(prefix); ++member)
    names.push_back(member->first);
  return names;
}

void ZipMembers::ReplaceCrc(const std::string& name,
                            std::function<absl::Status()> verify_checksums) {
  verified_otherwise_.insert(members_.at(name).position);
  inner_checks_.push_back(std::move(verify_checksums));
}

absl::StatusOr<const StorageBytes*> ZipMembers::Use(const std::string& name) {
  const auto found = members_.find(name);
  if (found == members_.end()) return nullptr;
  Member& member = found->second;
  member.is_used = true;
  if (member.entry.offset)
    member.bytes.checksums =
        has_crcs_ && !LacksCrc(member.entry) ? member.entry.checksums : nullptr;
  return &member.bytes;
}

absl::StatusOr<std::string> ZipMembers::ReadText(const std::string& name) {
  LC_ASSIGN_OR_RETURN(const StorageBytes* bytes, Use(name));
  if (bytes == nullptr) return DataLoss("it has no ", Printable(name), "; the file is damaged");
  absl::StatusOr<std::string> text = ReadWholeMember(*bytes, archive_.limits);
  LC_RETURN_IF_ERROR(Annotate(Printable(name), text.status()));

  const ChecksummedRange* crc = CrcOf(members_.at(name).entry);
  if (!has_crcs_ || crc == nullptr) return text;
  absl::Status status = VerifyRange(*crc, std::as_bytes(std::span(*text)));
  if (status.ok()) return text;

  // PyTorch can be told to write no CRCs, and then that of the version fails too.
  LC_ASSIGN_OR_RETURN(const bool has_no_crcs, VersionFailsItsCrc());
  if (!has_no_crcs) return status;
  has_crcs_ = false;
  return text;
}

absl::StatusOr<bool> ZipMembers::VersionFailsItsCrc() const {
  const auto version = members_.find(VersionName());
  const ChecksummedRange* crc = version != members_.end() ? CrcOf(version->second.entry) : nullptr;
  if (crc == nullptr) return false;
  absl::Status status = VerifyRange(*crc);
  if (!status.ok() && !absl::IsDataLoss(status)) return status;
  return !status.ok();
}

absl::Status ZipMembers::Finish(Checkpoint& checkpoint) {
  std::vector<std::string> unchecked;
  for (const auto& [name, member] : members_) {
    LC_RETURN_IF_ERROR(CheckInterruptionAt(member.position));
    if (member.is_used) {
      if (LacksCrc(member.entry)) unchecked.push_back(member.entry.name);
    } else if (member.why_unused != nullptr) {
      omitted_.push_back({member.entry.name, member.why_unused, /*is_harmless=*/true});
    } else {
      omitted_.push_back({member.entry.name, kUnusedMember});
    }
  }
  checkpoint.omitted.insert(checkpoint.omitted.end(), omitted_.begin(), omitted_.end());
  if (!has_crcs_) return absl::OkStatus();

  checkpoint.verify_checksums = [inner = inner_checks_,
                                 outer = zip_.CrcVerifier(verified_otherwise_)] {
    for (const auto& check : inner) LC_RETURN_IF_ERROR(check());
    return outer();
  };
  if (!unchecked.empty()) {
    checkpoint.warnings.push_back(
        Cat("there is no CRC of ", ListOfNames(unchecked),
            ", as after a save under torch.serialization.skip_data(), which writes no values"));
  }
  return absl::OkStatus();
}

}  // namespace loadcombine
