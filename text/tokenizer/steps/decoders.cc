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

// `edit(token, position, count)`.
template <typename Edit>
DecodeStep OnEachToken(Edit edit) {
  return [edit](Strings& tokens) {
    for (std::size_t i = 0; i < tokens.size(); ++i) edit(tokens[i], i, tokens.size());
  };
}

DecodeStep JoiningWordPieces(const JsonValue& description) {
  return OnEachToken([prefix = std::string(description["prefix"].String("##")),
                      tidies = description["cleanup"].Bool(true)](auto& token, auto i, auto) {
    if (i > 0) token = token.starts_with(prefix) ? token.substr(prefix.size()) : " " + token;
    if (!tidies) return;
    for (const auto& tidy : {std::pair(" .", "."),
                             {" ?", "?"},
                             {" !", "!"},
                             {" ,", ","},
                             {" ' ", "'"},
                             {" n't", "n't"},
                             {" 'm", "'m"},
                             {" do not", " don't"},
                             {" 's", "'s"},
                             {" 've", "'ve"},
                             {" 're", "'re"}})
      absl::StrReplaceAll({{tidy.first, tidy.second}}, &token);
  });
}

DecodeStep UnmarkingSpaces(const JsonValue& description) {
  const bool has_prefix = description["add_prefix_space"].Bool(true) &&
                          description["prepend_scheme"].String("") != "never";
  return OnEachToken(
      [=, mark = std::string(description["replacement"].String())](auto& token, auto i, auto) {
        absl::StrReplaceAll({{mark, i == 0 && has_prefix ? "" : " "}}, &token);
      });
}

DecodeStep EndingWords(const JsonValue& description) {
  return OnEachToken([suffix = std::string(description["suffix"].String("</w>"))](
                         auto& token, auto i, auto count) {
    absl::StrReplaceAll({{suffix, i + 1 == count ? "" : " "}}, &token);
  });
}

DecodeStep Replacing(const JsonValue& description) {
  return OnEachToken(
      [pattern = Pattern(description["pattern"]),
       content = std::string(description["content"].String())](auto& token, auto, auto) {
        std::string replaced;
        std::size_t done = 0;
        pattern.ForEachMatch(token, [&](std::size_t begin, std::size_t end) {
          replaced.append(token, done, begin - done).append(content);
          if (replaced.size() > 64 * token.size())
            ThrowInvalid("a Replace makes a token 64 times as long");
          done = end;
        });
        token = replaced.append(token, done);
      });
}

DecodeStep Stripping(const JsonValue& description) {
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

void UnspellBytes(Strings& tokens) {
  std::string bytes;
  for (const std::string& token : tokens) bytes += FromByteAlphabet(token).value_or(token);
  tokens = {WithValidUtf8(bytes)};
}

// A run of tokens such as <0xE4> becomes its text, or else one U+FFFD for each.
void GatherBytes(Strings& tokens) {
  Strings gathered;
  std::string run;
  const auto end_run = [&] {
    if (FindInvalidUtf8(run)) {
      gathered.insert(gathered.end(), run.size(), "\uFFFD");
    } else if (!run.empty()) {
      gathered.push_back(run);
    }
    run.clear();
  };
  for (std::string& token : tokens) {
    if (token.size() == 6 && token.starts_with("<0x") && token.ends_with('>') &&
        absl::ascii_isxdigit(token[3]) && absl::ascii_isxdigit(token[4])) {
      run += absl::HexStringToBytes(token.substr(3, 2));
    } else {
      end_run();
      gathered.push_back(std::move(token));
    }
  }
  end_run();
  tokens = std::move(gathered);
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
      description["type"].Among({"Sequence", "WordPiece", "ByteLevel", "Metaspace", "BPEDecoder",
                                 "Replace", "Strip", "ByteFallback", "Fuse"});
  if (type == "Sequence") {
    for (const JsonValue& each : description["decoders"].Items()) Add(each);
  }
  if (type == "WordPiece") steps_.push_back(JoiningWordPieces(description));
  if (type == "ByteLevel") steps_.emplace_back(UnspellBytes);
  if (type == "Metaspace") steps_.push_back(UnmarkingSpaces(description));
  if (type == "BPEDecoder") steps_.push_back(EndingWords(description));
  if (type == "Replace") steps_.push_back(Replacing(description));
  if (type == "Strip") steps_.push_back(Stripping(description));
  if (type == "ByteFallback") steps_.emplace_back(GatherBytes);
  if (type == "Fuse") steps_.emplace_back(Fuse);
}

std::string Decoder::Decode(Strings tokens) const {
  const std::size_t ceiling = 64 * (TotalBytes(tokens) + tokens.size());
  for (const auto& step : steps_) {
    step(tokens);
    if (TotalBytes(tokens) > ceiling) ThrowInvalid("the decoder makes the text 64 times as long");
  }
  return absl::StrJoin(tokens, "");
}

}  // namespace loadcombine::text
