// The "decoder" of a tokenizer.json: from tokens back to text.
#pragma once

#include <functional>

#include "text/json_value.h"

namespace loadcombine::text {

class Decoder {
 public:
  // With null, tokens are joined by spaces.
  explicit Decoder(const JsonValue& description);

  // `tokens` are valid UTF-8, and so is the result.
  std::string Decode(std::vector<std::string> tokens) const;

 private:
  void Add(const JsonValue& description);

  std::vector<std::function<void(std::vector<std::string>&)>> steps_;
};

}  // namespace loadcombine::text
