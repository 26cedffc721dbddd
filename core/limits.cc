#include "loadcombine/core/limits.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <optional>

#include "core/platform/platform.h"
#include "core/status.h"
#include "loadcombine/core/shape.h"

namespace loadcombine {
namespace {

struct LimitRule {
  std::string_view name;
  std::uint64_t default_value;
  std::uint64_t most;
  // What stands around the amount in a refusal.
  std::string_view before;
  std::string_view after;
  absl::StatusCode code = absl::StatusCode::kInvalidArgument;
};

// In the order of enum Limit. INT32_MAX is what a size field, or protobuf, can hold.
constexpr auto kLimitRules = std::to_array<LimitRule>({
    {"records", 1'000'000, UINT64_MAX, "a count of ", " records or more"},
    {"rank", 9, kMaxRank, "rank ", "", absl::StatusCode::kUnimplemented},  // Both are Paddle's.
    {"lod_levels", 256, UINT64_MAX, "a count of ", " LoD levels"},
    {"offsets", 200'000'000, UINT64_MAX, "a count of ", " LoD offsets or row ids"},
    {"descriptor", 64 << 20, INT32_MAX, "a descriptor of ", " bytes"},
    {"token", 16 << 20, INT32_MAX, "a token of ", " bytes"},
    {"tokens", 16'000'000, INT32_MAX, "a count of ", " tokens"},
    {"program", INT32_MAX, INT32_MAX, "a size of ", " bytes"},
    {"nesting", 1024, 1 << 20, "a depth of ", " levels or more"},
    {"pickle", 10'000'000, UINT32_MAX, "a count of ", " pickle operations or more"},
    {"expansion", 200, UINT64_MAX, "unpacking to ", " times the size"},
    {"memory", 0, UINT64_MAX, "a need for ", " bytes of memory",
     absl::StatusCode::kResourceExhausted},
});

std::optional<std::uint64_t> ParseAmount(absl::string_view text) {
  const std::size_t unit =
      text.empty() ? text.npos : absl::string_view("KMGT").find(absl::ascii_toupper(text.back()));
  const int shift = unit == text.npos ? 0 : 10 * static_cast<int>(unit + 1);
  if (shift > 0) text.remove_suffix(1);
  std::uint64_t amount = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), amount);
  if (error != std::errc() || end != text.end() || amount > UINT64_MAX >> shift) return {};
  return amount << shift;
}

}  // namespace

Limits::Limits(std::nullptr_t) {
  static_assert(kLimitRules.size() == kCount);
  for (std::size_t i = 0; i < kCount; ++i) values_[i] = kLimitRules[i].default_value;
}

Limits::Limits() : Limits(nullptr) {
  if (const char* settings = std::getenv("LOADCOMBINE_LIMITS")) {
    bad_environment_ = Annotate("LOADCOMBINE_LIMITS", Set(settings));
    if (!bad_environment_.ok()) values_.fill(0);  // Sends every check to CheckSlowly.
  }
  follows_environment_.fill(true);
}

Limits Limits::Defaults() { return Limits(nullptr); }

absl::Status Limits::Set(Limit limit, std::uint64_t value) {
  const LimitRule& rule = kLimitRules.at(static_cast<std::size_t>(limit));
  if (value > rule.most) return InvalidArgument(rule.name, " can be at most ", rule.most);
  values_[static_cast<std::size_t>(limit)] = value;
  follows_environment_[static_cast<std::size_t>(limit)] = false;
  return absl::OkStatus();
}

absl::Status Limits::Set(std::string_view settings) {
  Limits changed = *this;
  for (const absl::string_view setting : absl::StrSplit(
           absl::string_view(settings.data(), settings.size()), ',', absl::SkipWhitespace())) {
    const std::pair<absl::string_view, absl::string_view> sides =
        absl::StrSplit(setting, absl::MaxSplits('=', 1));
    const std::string name(absl::StripAsciiWhitespace(sides.first));
    const auto* rule = std::find_if(kLimitRules.begin(), kLimitRules.end(),
                                    [&](const LimitRule& each) { return each.name == name; });
    if (rule == kLimitRules.end()) {
      std::string names;
      for (const LimitRule& each : kLimitRules) names += Cat(" ", each.name);
      return InvalidArgument("there is no limit \"", absl::CEscape(name), "\"; there are:", names);
    }
    const auto amount = ParseAmount(absl::StripAsciiWhitespace(sides.second));
    if (!amount) return InvalidArgument("expected ", name, "=N, with N such as 5000 or 8G");
    LC_RETURN_IF_ERROR(changed.Set(static_cast<Limit>(rule - kLimitRules.begin()), *amount));
  }
  *this = std::move(changed);
  return absl::OkStatus();
}

absl::Status Limits::CheckSlowly(Limit limit, std::uint64_t amount) const {
  LC_RETURN_IF_ERROR(bad_environment_);
  const LimitRule& rule = kLimitRules.at(static_cast<std::size_t>(limit));
  std::uint64_t allowed = Get(limit);
  const bool is_machines = limit == Limit::kMemory && allowed == 0;
  if (is_machines) {
    const std::optional<std::uint64_t> memory = MemoryIfLessThan(amount);
    if (!memory) return absl::OkStatus();
    allowed = *memory;
  }
  std::string message = Cat(rule.before, amount, rule.after, " is above the limit of ", allowed);
  if (is_machines) {
    message += ", all that this machine or container has; load in parts, as float16, or mapped";
  } else if (allowed < rule.most) {
    message +=
        Cat("; for a file that you trust, raise it with LOADCOMBINE_LIMITS=", rule.name, "=N");
  }
  return {rule.code, message};
}

}  // namespace loadcombine
