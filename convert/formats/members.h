// The named files that one of PyTorch's containers holds, such as "data.pkl" and "data/0".
#pragma once

#include <map>

#include "convert/formats/format.h"
#include "convert/formats/storage.h"

namespace loadcombine {

// Errors name the member, and not the container.
class Members {
 public:
  virtual ~Members() = default;

  virtual bool Contains(const std::string& name) const = 0;

  // Null if there is no such member. The result lasts as long as this object.
  virtual absl::StatusOr<const StorageBytes*> Use(const std::string& name) = 0;

  // Uses a member that describes the tensors, and gives all of it. It is verified if it can be.
  virtual absl::StatusOr<std::string> ReadText(const std::string& name) = 0;

  // Once all is read: lists the members that were not used, and says how to verify the rest.
  virtual absl::Status Finish(Checkpoint& checkpoint) = 0;

  // The member that holds the container's version, which is in one of two places.
  const char* VersionName() const { return Contains("version") ? "version" : ".data/version"; }

  // Uses the members that PyTorch's writer adds by itself. Fails for a big-endian container.
  absl::Status UseFormatMembers();

 protected:
  static constexpr const char* kUnusedMember = "not a member that the checkpoint refers to";

  static absl::StatusOr<std::string> ReadWholeMember(const StorageBytes& member,
                                                     const Limits& limits);
};

absl::Status BigEndianTorchFile();

// PyTorch stores members as they are, and they are then used in place, each with its CRC. If
// another tool has compressed them, they are unpacked into memory.
class ZipMembers final : public Members {
 public:
  // Borrows `zip`. Call one of the next two, and then Locate before any member is used.
  explicit ZipMembers(ZipListing& zip) : zip_(zip), archive_(zip.archive()) {}

  // For members that lie in one folder of any name, which their names here leave out. False, and
  // with little read, for a zip of any other kind.
  absl::StatusOr<bool> ListOnlyFolder() { return List(/*has_folder=*/true); }
  absl::Status ListAll() { return List(/*has_folder=*/false).status(); }

  absl::Status Locate();

  // In sorted order.
  std::vector<std::string> NamesStartingWith(const std::string& prefix) const;
  // Lists a member that no one is expected to want as a harmless omission.
  void Dismiss(const std::string& name, const char* reason) {
    members_.at(name).why_unused = reason;
  }
  // For a member that is itself a zip with CRCs. A load verifies those, so the member's own CRC
  // would take a second pass over the same bytes.
  void ReplaceCrc(const std::string& name, std::function<absl::Status()> verify_checksums);

  bool Contains(const std::string& name) const override { return members_.contains(name); }
  absl::StatusOr<const StorageBytes*> Use(const std::string& name) override;
  absl::StatusOr<std::string> ReadText(const std::string& name) override;
  absl::Status Finish(Checkpoint& checkpoint) override;

 private:
  struct Member {
    std::size_t position;
    const ArchiveEntry& entry;  // In the listing.
    StorageBytes bytes;
    bool is_used = false;
    const char* why_unused = nullptr;  // Set if that is harmless.
  };

  absl::StatusOr<bool> List(bool has_folder);
  absl::Status Unpack(const std::map<std::size_t, Member*>& packed);
  absl::StatusOr<bool> VersionFailsItsCrc() const;

  ZipListing& zip_;
  const Archive& archive_;
  std::map<std::string, Member> members_;
  std::vector<Omission> omitted_;
  std::set<std::size_t> verified_otherwise_;  // By position: unpacked, or by an inner check.
  std::vector<std::function<absl::Status()>> inner_checks_;
  bool has_duplicates_ = false;
  bool has_crcs_ = true;
};

}  // namespace loadcombine
