// Fetches the headers of a slow source all at once, where its program tells their offsets.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "loadcombine/serialize/model.h"
#include "serialize/io/read_ahead.h"

namespace loadcombine {

// A plain record's size follows from its dtype and shape. The walk still parses and checks each
// header, so a wrong prediction costs only time.
class HeaderPrediction {
 public:
  // Borrows `part`.
  explicit HeaderPrediction(const ModelPart& part) : part_(part) {}

  // Call for each record of the walk. It predicts from the first, and anew after each whose size
  // was not known.
  void Follow(const Record& record) {
    if (record.number >= next_unknown_ && part_.expected && part_.source->reads_ahead())
      PredictAfter(record);
  }

 private:
  void PredictAfter(const Record& record);

  const ModelPart& part_;
  std::uint64_t next_unknown_ = 0;
  std::optional<ReadAhead> ahead_;
};

// For a model with a file for each variable. Null if its files are not slow.
std::unique_ptr<ReadAhead> ReadFirstHeadersAhead(std::span<const ModelPart> parts);

}  // namespace loadcombine
