// Turns records with views of any strides into records without.
#pragma once

#include "loadcombine/serialize/record.h"

namespace loadcombine {

class TileCache;

// One for each model. Its records share a cache of tiles, since a few rows of a transposed matrix
// cost nearly as much to read as many.
class Gatherer {
 public:
  Gatherer();

  // The view may step along its axes in any order, or not at all, but must stay in the payload. One
  // that is contiguous is still read straight from the file.
  Record Resolve(Record record) const;

 private:
  std::shared_ptr<TileCache> cache_;
};

// Whether the view has a stride for each axis, and reaches only whole elements of the payload.
bool IsInPayload(const View& view, const Record& record);

// For a record whose payload is in Fortran's order. Its ByteSize must be valid.
View ColumnMajorView(const Record& record);

}  // namespace loadcombine
