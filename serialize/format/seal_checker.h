// Holds the records of one source to the rules of the indexed format, if it is in that format.
#pragma once

#include <unordered_set>

#include "serialize/format/envelope.h"

namespace loadcombine {

class IndexChecker {
 public:
  // Takes each record in turn, with its envelope if it had one, and gives it its seal, and the name
  // and vocabulary mode that the file states.
  absl::Status Accept(const std::optional<Envelope>& envelope, Record& record);

  // How many records the file says that it has. Nothing for a plain file.
  std::optional<std::uint64_t> record_count() const { return record_count_; }

 private:
  std::optional<std::uint64_t> record_count_;
  std::uint64_t previous_sum_ = 0;
  std::shared_ptr<const Metadata> metadata_;
  std::unordered_set<std::string> keys_;
};

}  // namespace loadcombine
