// What the conformance checks are written with. A check fails by throwing a StatusError.
#pragma once

#include <absl/functional/function_ref.h>

#include <algorithm>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "core/status.h"
#include "loadcombine/testing/checks.h"
#include "loadcombine/testing/generators.h"

namespace loadcombine_testing {

// A row of a suite's table.
template <typename Subject>
struct Check {
  std::string_view name;
  std::string_view rule;  // What a failure says is broken.
  void (*run)(Subject&);
};

// Runs `work`, and turns what it throws into a failure of `rule`, or a skip.
internal::Outcome OutcomeOf(std::string_view rule, absl::FunctionRef<void()> work);

template <typename Table>
const auto& CheckNamed(const Table& table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Table::value_type::name);
  if (found == table.end())
    throw std::invalid_argument(loadcombine::Cat("no check is named ", name));
  return *found;
}

template <typename Table>
std::vector<std::string_view> NamesIn(const Table& table) {
  std::vector<std::string_view> names;
  for (const auto& check : table) names.push_back(check.name);
  std::ranges::sort(names);
  return names;
}

[[noreturn]] void SkipCheck(const std::string& reason);

template <typename... Parts>
void Require(bool condition, const Parts&... parts) {
  if (!condition) loadcombine::Throw(loadcombine::Mismatched(parts...));
}

// Starts `count` threads together, joins them, and throws the first one's failure.
void OnThreads(std::size_t count, absl::FunctionRef<void(std::size_t thread)> work);

// A seeded model, and its bytes as a plain and as an indexed file.
struct SavedModel : NamedValues {
  explicit SavedModel(NamedValues model);
  explicit SavedModel(const ModelOptions& options);

  std::string plain;
  std::string indexed;
};

// Takes every value of a ValueStream whose buffer holds a few of them.
std::vector<loadcombine::Value> StreamAll(const loadcombine::Model& model,
                                          const loadcombine::LoadOptions& options);

loadcombine::Model ModelIn(const std::shared_ptr<loadcombine::ByteSource>& source);

inline std::span<const std::byte> AsBytes(std::string_view text) {
  return std::as_bytes(std::span(text));
}

}  // namespace loadcombine_testing
