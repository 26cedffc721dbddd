// What the system can tell of an open file without reading it.
#pragma once

#include <cstdint>
#include <span>

namespace loadcombine {

// True on NFS, SMB, Ceph, Lustre and their like, and on FUSE, which mostly fronts object stores.
bool IsOnNetworkMount(int descriptor);

// At how many of `offsets` the file is known not to be in the page cache.
std::size_t CountUncached(int descriptor, std::span<const std::uint64_t> offsets);

}  // namespace loadcombine
