// The header of an .npy file, in versions 1 to 3: a magic string, the version, a length, and a
// Python literal such as {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }.
#pragma once

#include "loadcombine/core/limits.h"
#include "loadcombine/core/shape.h"
#include "serialize/io/cursor.h"

namespace loadcombine {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

struct NpyHeader {
  // Why it cannot be read, if so. For an array of strings, dates, objects or records, no other
  // field is set.
  std::string unsupported;
  // Set, with the shape, for an unsupported type that may be that of weights. Safe to print.
  std::string unsupported_type;

  DataType dtype = DataType::kFloat32;
  Shape shape;
  bool is_big_endian = false;
  bool is_fortran_order = false;
};

// Leaves the cursor at the first element. Nothing in the header is evaluated.
absl::StatusOr<NpyHeader> ReadNpyHeader(Cursor& cursor, const Limits& limits);

}  // namespace loadcombine
