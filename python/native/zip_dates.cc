// libarchive converts the date of each zip member with mktime, which takes glibc's time zone lock.
// A child that is forked meanwhile inherits that lock, and would wait for it forever. We never use
// the dates, so the linker sends the module's calls here instead.
#include <ctime>

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): the linker's name.
extern "C" [[gnu::visibility("hidden")]] std::time_t __wrap_mktime(std::tm* /*date*/) { return 0; }
