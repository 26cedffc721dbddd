// Finds the tensors among a checkpoint's objects, and names them by the keys that lead to them.
#pragma once

#include "convert/formats/pickle/pickled_tensor.h"
#include "loadcombine/serialize/model.h"

namespace loadcombine {

struct StateDict {
  std::vector<Record> records;        // In the pickle's order, with no views.
  std::vector<std::string> warnings;  // Of tensors that are left out.
};

// Takes the entry that `options` asks for. Other values are skipped, but an object of an unknown
// class with tensors inside is an error. Neither errors nor warnings name the file.
absl::StatusOr<StateDict> ReadStateDict(const Pickle& pickle, const PickledFile& file,
                                        const OpenOptions& options);

}  // namespace loadcombine
