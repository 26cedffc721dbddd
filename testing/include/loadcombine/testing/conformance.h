// Typed GoogleTest suites that check a device context against the contract in device_context.h, and
// a byte source against that in byte_source.h. A failure names the broken rule. A test of an
// optional call that is not offered is skipped. The suites are in the global namespace, so any
// namespace can say:
//
//   INSTANTIATE_TYPED_TEST_SUITE_P(Npu, DeviceConformance, NpuTraits);
//   INSTANTIATE_TYPED_TEST_SUITE_P(Bucket, SourceConformance, BucketTraits);
//
// Each test default-constructs the traits, which outlive all that they make. Their members may be
// static. A context that can be default-constructed may stand in for its traits.
//
//   struct NpuTraits {
//     // A new context, a smart pointer to one or an OwnedDevice, or a StatusOr of any of these.
//     absl::StatusOr<NpuContext> Create();
//     // Optional. A failure skips every test, with its message.
//     absl::Status Available();
//     // Optional. No copy that is queued after this may start until the result is called, which
//     // happens on another thread. It shows a missing wait however fast the device is.
//     std::function<void()> Hold(const NpuContext& context);
//   };
//
//   struct BucketTraits {
//     // A new source that gives `bytes`, which outlive it. The StatusOr is optional.
//     absl::StatusOr<std::shared_ptr<loadcombine::ByteSource>> Open(const std::string& bytes);
//     // Optional, as above.
//     absl::Status Available();
//     // Optional. Rewrites what the last source reads, so that its CheckUnchanged must fail.
//     void Change();
//   };
#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <string_view>

#include "loadcombine/core/device_registry.h"
#include "loadcombine/testing/checks.h"

namespace loadcombine_testing::internal {

template <typename Made>
concept IsContextOrOwnedDevice =
    loadcombine::DeviceContext<Made> || std::is_same_v<Made, loadcombine::OwnedDevice>;

template <typename Made>
concept IsDereferenceable = requires(const Made& made) {
  *made;
};

// Looks through a StatusOr and a pointer.
template <typename Made>
auto ContextIn(const Made& made) {
  if constexpr (IsContextOrOwnedDevice<Made>) {
    return absl::StatusOr<const Made*>(&made);
  } else {
    static_assert(IsDereferenceable<Made>, "Create() must give a loadcombine::DeviceContext");
    using Result = decltype(ContextIn(*made));
    if constexpr (std::is_constructible_v<bool, const Made&>) {
      return made ? ContextIn(*made) : Result(absl::InternalError("it gave null"));
    } else {
      return made.ok() ? ContextIn(*made) : Result(made.status());
    }
  }
}

inline loadcombine::Device DeviceOf(const loadcombine::OwnedDevice& own) { return own.device(); }
inline loadcombine::Device DeviceOf(const loadcombine::Device& device) { return device; }

template <typename Traits>
absl::StatusOr<TestedDevice> MakeDevice(Traits& traits) {
  // Not make_shared, so that a context need not be movable.
  using Made = decltype(traits.Create());
  const std::shared_ptr<const Made> made(new Made(traits.Create()));
  const auto found = ContextIn(*made);
  if (!found.ok()) return found.status();

  const auto& context = **found;
  TestedDevice tested = {made, DeviceOf(context), {}};
  if constexpr (requires { &Traits::Hold; }) {
    tested.hold = [&traits, &context] { return traits.Hold(context); };
  }
  return tested;
}

template <typename Context>
struct DefaultTraits {
  static Context Create() { return Context(); }
};

template <typename Traits>
absl::Status AvailabilityOf(Traits& traits) {
  if constexpr (requires { &Traits::Available; }) {
    return traits.Available();
  } else {
    return absl::OkStatus();
  }
}

template <typename Traits>
Outcome CheckDevice(std::string_view name) {
  if constexpr (loadcombine::DeviceContext<Traits>) {
    return CheckDevice<DefaultTraits<Traits>>(name);
  } else {
    Traits traits{};
    const absl::Status available = AvailabilityOf(traits);
    if (!available.ok()) return {Outcome::Kind::kSkipped, std::string(available.message())};
    return RunDeviceCheck(name, [&traits] { return MakeDevice(traits); });
  }
}

template <typename Traits>
Outcome CheckSource(std::string_view name) {
  Traits traits{};
  const absl::Status available = AvailabilityOf(traits);
  if (!available.ok()) return {Outcome::Kind::kSkipped, std::string(available.message())};

  SourceMaker maker = {[&traits](const std::string& bytes) { return traits.Open(bytes); }, {}};
  if constexpr (requires { &Traits::Change; }) maker.change = [&traits] { traits.Change(); };
  return RunSourceCheck(name, maker);
}

inline void Report(const Outcome& outcome) {
  if (outcome.kind == Outcome::Kind::kSkipped) GTEST_SKIP() << outcome.message;
  if (outcome.kind == Outcome::Kind::kFailed) ADD_FAILURE() << outcome.message;
}

}  // namespace loadcombine_testing::internal

template <typename Traits>
class DeviceConformance : public ::testing::Test {};
template <typename Traits>
class SourceConformance : public ::testing::Test {};

#define LOADCOMBINE_CONFORMANCE_TEST(Subject, Name)                  \
  TYPED_TEST_P(Subject##Conformance, Name) {                         \
    namespace kit = ::loadcombine_testing::internal;                 \
    kit::Report(kit::Check##Subject<TypeParam>(#Name)); /* NOLINT */ \
  }

TYPED_TEST_SUITE_P(DeviceConformance);
LOADCOMBINE_CONFORMANCE_TEST(Device, HasAPlaceAndAValidPolicy)
LOADCOMBINE_CONFORMANCE_TEST(Device, AllocatesSeparateBuffers)
LOADCOMBINE_CONFORMANCE_TEST(Device, BuffersOutliveTheContext)
LOADCOMBINE_CONFORMANCE_TEST(Device, CopiesExactRanges)
LOADCOMBINE_CONFORMANCE_TEST(Device, WaitFinishesEveryCopy)
LOADCOMBINE_CONFORMANCE_TEST(Device, AFenceFinishesEarlierCopies)
LOADCOMBINE_CONFORMANCE_TEST(Device, TakesCallsFromOtherThreads)
LOADCOMBINE_CONFORMANCE_TEST(Device, CastsAsTheHostDoes)
LOADCOMBINE_CONFORMANCE_TEST(Device, Loads)
LOADCOMBINE_CONFORMANCE_TEST(Device, LoadsWithACast)
LOADCOMBINE_CONFORMANCE_TEST(Device, LoadsIntoTargets)
LOADCOMBINE_CONFORMANCE_TEST(Device, Streams)
LOADCOMBINE_CONFORMANCE_TEST(Device, Saves)
REGISTER_TYPED_TEST_SUITE_P(DeviceConformance, HasAPlaceAndAValidPolicy, AllocatesSeparateBuffers,
                            BuffersOutliveTheContext, CopiesExactRanges, WaitFinishesEveryCopy,
                            AFenceFinishesEarlierCopies, TakesCallsFromOtherThreads,
                            CastsAsTheHostDoes, Loads, LoadsWithACast, LoadsIntoTargets, Streams,
                            Saves);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(DeviceConformance);

TYPED_TEST_SUITE_P(SourceConformance);
LOADCOMBINE_CONFORMANCE_TEST(Source, KnowsItsSize)
LOADCOMBINE_CONFORMANCE_TEST(Source, ReadsInOrder)
LOADCOMBINE_CONFORMANCE_TEST(Source, ReadsAnyRange)
LOADCOMBINE_CONFORMANCE_TEST(Source, PeeksAndSkips)
LOADCOMBINE_CONFORMANCE_TEST(Source, TakesCallsFromOtherThreads)
LOADCOMBINE_CONFORMANCE_TEST(Source, FastPathsGiveTheSameBytes)
LOADCOMBINE_CONFORMANCE_TEST(Source, ReportsAChange)
LOADCOMBINE_CONFORMANCE_TEST(Source, Loads)
REGISTER_TYPED_TEST_SUITE_P(SourceConformance, KnowsItsSize, ReadsInOrder, ReadsAnyRange,
                            PeeksAndSkips, TakesCallsFromOtherThreads, FastPathsGiveTheSameBytes,
                            ReportsAChange, Loads);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(SourceConformance);

#undef LOADCOMBINE_CONFORMANCE_TEST
