#include "core/platform/descriptor_limit.h"

#include <sys/resource.h>

namespace loadcombine {

std::uint64_t DescriptorLimit() {
  rlimit limit{};
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur : 0;
}

}  // namespace loadcombine
