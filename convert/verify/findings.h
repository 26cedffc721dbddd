// Turns the results of a scan into findings and warnings.
#pragma once

#include "loadcombine/convert/verify.h"
#include "serialize/load/value_scan.h"

namespace loadcombine {

// Adds to `warnings`, with the worst tensors first.
ScanReport ReportOfScan(ValueScan& scan, std::span<const Record> records,
                        std::vector<std::string>& warnings);

}  // namespace loadcombine
