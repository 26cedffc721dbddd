#include "text/text_input.h"

#include <simdjson.h>

#include "core/parallel.h"
#include "core/platform/platform.h"
#include "serialize/diagnosis/diagnosis.h"
#include "serialize/io/file_type.h"
#include "text/errors.h"
#include "vocab/utf8.h"

namespace loadcombine {

void CheckText(std::string_view text) {
  if (text.size() > kMaxTextBytes) ThrowInvalid("the text is longer than 1 GiB");
  if (!text.empty() && !simdjson::validate_utf8(text))
    ThrowInvalid("the text is not UTF-8 at byte ", FindInvalidUtf8(text).value_or(0));
}

void CheckNotAFailedDownload(std::string_view content) {
  if (const auto cause = DiagnoseFailedDownload(content.substr(0, kHeadBytes)))
    ThrowMalformed(*cause);
}

void ForEachChunk(std::size_t count, absl::FunctionRef<std::size_t(std::size_t)> bytes_of,
                  TaskSizes sizes, std::size_t threads,
                  absl::FunctionRef<void(std::size_t, std::size_t)> run) {
  constexpr std::size_t kPerTextOverhead = 16;
  std::vector<std::size_t> bounds = {0};
  std::size_t bytes = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t before = std::exchange(bytes, bytes + kPerTextOverhead + bytes_of(i));
    if (bytes / sizes.task_bytes > before / sizes.task_bytes || i + 1 == count)
      bounds.push_back(i + 1);
  }

  std::size_t workers = std::max<std::size_t>(bytes / sizes.thread_bytes, 1);
  if (workers > 1) workers = std::min(workers, threads > 0 ? threads : UsableCpus());
  OrThrow(ParallelFor(bounds.size() - 1, workers, [&](std::size_t task, std::size_t /*worker*/) {
    return WithoutExceptions([&] { run(bounds[task], bounds[task + 1]); });
  }));
}

void WithTextIndex(std::size_t number, absl::FunctionRef<void()> work) {
  try {
    work();
  } catch (const StatusError& error) {
    Throw(Annotate(Cat("text ", number), error.status()));
  }
}

}  // namespace loadcombine
