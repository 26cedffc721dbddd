#include "loadcombine/core/limits.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <optional>
#include <string>
#include <utility>

#include "core/interruption.h"
#include "core/platform/platform.h"
#include "core/status.h"
#include "loadcombine/core/shape.h"

namespace loadcombine {
namespace {

struct LimitRule {
  std::string_view name;
  std::uint64_t default_value;
  std::uint64_t max_value;
  const char* problem;  // "{}" stands for the amount. A count that stops at the limit has none.
  absl::StatusCode code = absl::StatusCode::kInvalidArgument;
};

// In the order of enum Limit. INT32_MAX is the most that a size field, or protobuf, can hold. The
// default rank and its code are Paddle's.
constexpr auto kLimitRules = std::to_array<LimitRule>({
    {"records", 1'000'000, UINT64_MAX, "too many records"},
    {"rank", 9, kMaxRank, "rank {} is too high", absl::StatusCode::kUnimplemented},
    {"lod_levels", 256, UINT64_MAX, "too many LoD levels ({})"},
    {"offsets", 200'000'000, UINT64_MAX, "too many LoD offsets or row ids ({})"},
    {"descriptor", 64 << 20, INT32_MAX, "a descriptor of {} bytes is too large"},
    {"token", 16 << 20, INT32_MAX, "a token of {} bytes is too long"},
    {"tokens", 16'000'000, INT32_MAX, "too many tokens ({})"},
    {"program", INT32_MAX, INT32_MAX, "too many bytes to parse ({})"},
    {"nesting", 1024, 1 << 20, "too many levels of nesting"},
    {"pickle", 10'000'000, UINT32_MAX, "too many pickle operations"},
    {"expansion", 200, UINT64_MAX, "the data expands to {} times its size"},
    {"memory", 0, UINT64_MAX, "too much memory is needed ({} bytes)",
     absl::StatusCode::kResourceExhausted},
});

// A decimal number, with an optional K, M, G or T.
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
    // The explicit kind keeps a parser from reporting it as kDamaged.
    bad_environment_ =
        WithErrorKind(ErrorKind::kOther, Annotate("LOADCOMBINE_LIMITS", Set(settings)));
    if (!bad_environment_.ok()) values_.fill(0);  // Sends every check to CheckSlowly.
  }
  follows_environment_.fill(true);
}

Limits Limits::Defaults() { return Limits(nullptr); }

absl::Status Limits::Set(Limit limit, std::uint64_t value) {
  const LimitRule& rule = kLimitRules.at(static_cast<std::size_t>(limit));
  if (value > rule.max_value) return InvalidArgument(rule.name, " can be at most ", rule.max_value);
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
  if (amount <= Get(limit)) return CheckInterruption();
  LC_RETURN_IF_ERROR(bad_environment_);
  const LimitRule& rule = kLimitRules.at(static_cast<std::size_t>(limit));
  std::uint64_t allowed = Get(limit);
  std::string advice;
  if (limit == Limit::kMemory && allowed == 0) {
    const std::optional<std::uint64_t> memory = MemoryLimitIfExceeded(amount);
    if (!memory) return absl::OkStatus();
    allowed = *memory;
    advice = ", all that this machine or container has; load in parts, as float16, or mapped";
  } else if (allowed < rule.max_value) {
    advice = "; for a file that you trust, raise it with ";
    advice += follows_environment_[static_cast<std::size_t>(limit)]
                  ? Cat("LOADCOMBINE_LIMITS=", rule.name, "=N")
                  : Cat(rule.name, "=N where you set it (--limit, limits= or Limits::Set)");
  }

  const std::string problem = absl::StrReplaceAll(rule.problem, {{"{}", Cat(amount)}});
  return WithErrorKind(ErrorKind::kOverLimit,
                       {rule.code, Cat(problem, ": the limit is ", allowed, advice)});
}

}  // namespace loadcombine
