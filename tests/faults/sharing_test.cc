// Ranks that share a read, under every fault.
#include "tests/faults/fault_loop.h"
#include "tests/support/local_ranks.h"

namespace loadcombine {
namespace {

class SharingAmongRanks : public testing::TestWithParam<Fault> {};

TEST_P(SharingAmongRanks, TwoLoadOneFile) {
  const TempFolder folder;
  const std::string file = FloatRecord(std::vector<float>(9000, 1)) + FloatRecord({2, 3});
  const Model model = OpenModel(folder.Write("w", file)).value();
  const LoadOptions options{.threads = 1};

  std::optional<Loaded> result;
  const auto run = [&] {
    return WithoutExceptions([&]() -> absl::Status {
      LC_ASSIGN_OR_RETURN(const Demand demand, DemandOfLoad(model, options));
      LC_RETURN_IF_ERROR(DigestsOf(demand).status());
      LC_ASSIGN_OR_RETURN(const LocalRanks ranks, ShareAmong({demand, demand}, {20'000}));
      LC_RETURN_IF_ERROR(ExchangeSegments(ranks));
      LC_ASSIGN_OR_RETURN(result, Load(ranks[1]->model(), options));
      return absl::OkStatus();
    });
  };
  const auto collect = [&] {
    const Loaded loaded = std::exchange(result, std::nullopt).value_or(Loaded());
    return loaded.values.empty() ? "" : SaveToMemory(RefsTo(loaded.values)).value();
  };
  RunFaultLoop({run, collect, file}, GetParam());
}

INSTANTIATE_TEST_SUITE_P(Faults, SharingAmongRanks,
                         testing::Values(kFailedRead, kFailedFileCall, kFailedAllocation));

}  // namespace
}  // namespace loadcombine
