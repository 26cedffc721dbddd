#include "text/tokenizer/steps/decoders.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

#include "text/tokenizer/steps/byte_level.h"
#include "text/tokenizer/steps/pattern.h"

namespace loadcombine::text {
namespace {

using Strings = std::vector<std::string>;
using DecodeStep = std::function<void(Strings&)>;

// A step that calls `edit(token, index, count)` for each token.
template <typename Edit>
DecodeStep OnEachToken(Edit edit) {
  return [edit](Strings& tokens) {
    for (std::size_t i = 0; i < tokens.size(); ++i) edit(tokens[i], i, tokens.size());
  };
}

constexpr auto kWordPieceCleanups =
    std::to_array<std::pair<const char*, const char*>>({{" .", "."},
                                                        {" ?", "?"},
                                                        {" !", "!"},
                                                        {" ,", ","},
                                                        {" ' ", "'"},
                                                        {" n't", "n't"},
                                                        {" 'm", "'m"},
                                                        {" do not", " don't"},
                                                        {" 's", "'s"},
                                                        {" 've", "'ve"},
                                                        {" 're", "'re"}});

DecodeStep WordPieceDecoder(const JsonValue& description) {
  return OnEachToken([prefix = std::string(description["prefix"].String("##")),
                      cleanup = description["cleanup"].Bool(true)](auto& token, auto i, auto) {
    if (i > 0) token = token.starts_with(prefix) ? token.substr(prefix.size()) : " " + token;
    if (!cleanup) return;
    for (const auto& [from, to] : kWordPieceCleanups) absl::StrReplaceAll({{from, to}}, &token);
  });
}

DecodeStep MetaspaceDecoder(const JsonValue& description) {
  const bool has_prefix = description["add_prefix_space"].Bool(true) &&
                          description["prepend_scheme"].String("") != "never";
  return OnEachToken([=, replacement = std::string(description["replacement"].String())](
                         auto& token, auto i, auto) {
    absl::StrReplaceAll({{replacement, i == 0 && has_prefix ? "" : " "}}, &token);
  });
}

DecodeStep BpeDecoder(const JsonValue& description) {
  return OnEachToken([suffix = std::string(description["suffix"].String("</w>"))](
                         auto& token, auto i, auto count) {
    absl::StrReplaceAll({{suffix, i + 1 == count ? "" : " "}}, &token);
  });
}

DecodeStep ReplaceDecoder(const JsonValue& description) {
  return OnEachToken(
      [pattern = Pattern(description["pattern"]),
       content = std::string(description["content"].String())](auto& token, auto, auto) {
        std::string replaced;
        std::size_t done = 0;
        pattern.ForEachMatch(token, [&](std::size_t begin, std::size_t end) {
          replaced.append(token, done, begin - done).append(content);
          if (replaced.size() > 64 * token.size())
            ThrowOverLimit("a Replace makes a token 64 times as long");
          done = end;
        });
        token = replaced.append(token, done);
      });
}

DecodeStep StripDecoder(const JsonValue& description) {
  const std::string content(description["content"].String());
  const std::int32_t start = description["start"].Count(), stop = description["stop"].Count();
  if (content.empty()) description["content"].Reject("is empty");
  return OnEachToken([=](std::string& token, auto, auto) {
    std::string_view kept = token;
    for (int i = 0; i < start && kept.starts_with(content); ++i) kept.remove_prefix(content.size());
    for (int i = 0; i < stop && kept.ends_with(content); ++i) kept.remove_suffix(content.size());
    token = std::string(kept);
  });
}

void Fuse(Strings& tokens) { tokens = {absl::StrJoin(tokens, "")}; }

void DecodeByteLevel(Strings& tokens) {
  std::string bytes;
  for (const std::string& token : tokens) bytes += FromByteAlphabet(token).value_or(token);
  tokens = {WithValidUtf8(bytes)};
}

// A run of tokens such as <0xE4> becomes its text, or one U+FFFD for each if that is not UTF-8.
void DecodeByteFallback(Strings& tokens) {
  Strings decoded;
  std::string run;
  const auto end_run = [&] {
    if (FindInvalidUtf8(run)) {
      decoded.insert(decoded.end(), run.size(), "\uFFFD");
    } else if (!run.empty()) {
      decoded.push_back(run);
    }
    run.clear();
  };
  for (std::string& token : tokens) {
    if (token.size() == 6 && token.starts_with("<0x") && token.ends_with('>') &&
        absl::ascii_isxdigit(token[3]) && absl::ascii_isxdigit(token[4])) {
      run += absl::HexStringToBytes(token.substr(3, 2));
    } else {
      end_run();
      decoded.push_back(std::move(token));
    }
  }
  end_run();
  tokens = std::move(decoded);
}

std::size_t TotalBytes(const Strings& tokens) {
  std::size_t bytes = 0;
  for (const std::string& token : tokens) bytes += token.size();
  return bytes;
}

}  // namespace

Decoder::Decoder(const JsonValue& description) {
  if (description.is_null()) {
    steps_.emplace_back([](Strings& tokens) { tokens = {absl::StrJoin(tokens, " ")}; });
  } else {
    Add(description);
  }
}

void Decoder::Add(const JsonValue& description) {
  const std::string_view type =
      description["type"].OneOf({"Sequence", "WordPiece", "ByteLevel", "Metaspace", "BPEDecoder",
                                 "Replace", "Strip", "ByteFallback", "Fuse"});
  if (type == "Sequence") {
    for (const JsonValue& each : description["decoders"].Items()) Add(each);
  }
  if (type == "WordPiece") steps_.push_back(WordPieceDecoder(description));
  if (type == "ByteLevel") steps_.emplace_back(DecodeByteLevel);
  if (type == "Metaspace") steps_.push_back(MetaspaceDecoder(description));
  if (type == "BPEDecoder") steps_.push_back(BpeDecoder(description));
  if (type == "Replace") steps_.push_back(ReplaceDecoder(description));
  if (type == "Strip") steps_.push_back(StripDecoder(description));
  if (type == "ByteFallback") steps_.emplace_back(DecodeByteFallback);
  if (type == "Fuse") steps_.emplace_back(Fuse);
}

std::string Decoder::Decode(Strings tokens) const {
  const std::size_t max_bytes = 64 * (TotalBytes(tokens) + tokens.size());
  for (const auto& step : steps_) {
    step(tokens);
    if (TotalBytes(tokens) > max_bytes)
      ThrowOverLimit("the decoder makes the text 64 times as long");
  }
  return absl::StrJoin(tokens, "");
}

}  // namespace loadcombine::text
