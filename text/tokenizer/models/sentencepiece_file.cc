#include "text/tokenizer/models/sentencepiece_file.h"

#include <algorithm>

#include "serialize/format/protobuf.h"
#include "text/errors.h"
#include "text/tokenizer/steps/character_map.h"

namespace loadcombine::text {
namespace {

enum PieceType : std::uint8_t { kUnknownPiece = 2, kControlPiece = 3 };

void ReadPiece(protozero::pbf_reader message, SentencePieceFile& file) {
  std::string_view text;
  std::int32_t type = 0;
  while (message.next()) {
    if (message.tag_and_type() == BytesField(1)) {
      text = TakeBytes(message);
    } else if (message.tag_and_type() == VarintField(3)) {
      type = message.get_int32();
    } else {
      message.skip();
    }
  }
  if (text.find('\0') != text.npos)
    ThrowMalformed("piece ", file.pieces.size(), " has a zero byte");
  file.pieces.push_back(text);
  if (type == kUnknownPiece) file.unknown = text;
  if (type == kControlPiece) file.controls.push_back(text);
}

void ReadTrainerSpec(protozero::pbf_reader message, SentencePieceFile& file) {
  while (message.next()) {
    if (message.tag_and_type() == BytesField(46)) {
      file.start = TakeBytes(message);
    } else if (message.tag_and_type() == BytesField(47)) {
      file.end = TakeBytes(message);
    } else if (message.tag_and_type() == BytesField(48)) {
      file.pad = TakeBytes(message);
    } else {
      message.skip();
    }
  }
}

// With a null `file`, as for the denormalizer_spec, this only validates the character map.
void ReadNormalizerSpec(protozero::pbf_reader message, SentencePieceFile* file) {
  while (message.next()) {
    if (message.tag_and_type() == BytesField(2)) {
      if (const std::string_view map = TakeBytes(message); !map.empty()) CharacterMap checked(map);
    } else if (file != nullptr && message.tag_and_type() == VarintField(3)) {
      file->adds_dummy_prefix = message.get_bool();
    } else if (file != nullptr && message.tag_and_type() == VarintField(4)) {
      file->removes_extra_spaces = message.get_bool();
    } else {
      message.skip();
    }
  }
}

}  // namespace

// A model starts with its first piece: the text field, and then the score field.
bool SentencePieceFile::Sniff(std::string_view head) {
  if (head.size() < 4 || head[0] != '\n' || head[2] != '\n') return false;
  const std::size_t score = 4 + static_cast<std::uint8_t>(head[3]);
  return score < head.size() && head[score] == '\x15';
}

SentencePieceFile::SentencePieceFile(std::string_view bytes)
    : start("<s>"), end("</s>"), pad("<pad>") {
  bool has_normalizer = false;
  try {
    for (protozero::pbf_reader message = ReaderOf(bytes); message.next();) {
      if (message.tag_and_type() == BytesField(1)) {
        ReadPiece(message.get_message(), *this);
      } else if (message.tag_and_type() == BytesField(2)) {
        ReadTrainerSpec(message.get_message(), *this);
      } else if (message.tag_and_type() == BytesField(3)) {
        ReadNormalizerSpec(message.get_message(), this);
        has_normalizer = true;
      } else if (message.tag_and_type() == BytesField(5)) {
        ReadNormalizerSpec(message.get_message(), nullptr);
      } else {
        message.skip();
      }
    }
  } catch (const protozero::exception&) {
    has_normalizer = false;
  }

  // The normalizer_spec comes last, so its absence reveals a file truncated between two pieces.
  if (!has_normalizer) {
    ThrowMalformed("this SentencePiece model is damaged or cut short, after ",
                   Counted(pieces.size(), "piece"));
  }
  for (std::optional<std::string_view>* name : {&start, &end, &pad}) {
    if (std::ranges::find(controls, *name) == controls.end()) name->reset();
  }
}

}  // namespace loadcombine::text
