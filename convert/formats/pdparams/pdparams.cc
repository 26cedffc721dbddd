#include "convert/formats/pdparams/pdparams.h"

#include <algorithm>
#include <unordered_map>

#include "convert/formats/carried_metadata.h"
#include "convert/formats/pdparams/paddle_tree.h"
#include "convert/formats/pickle/nested_checkpoint.h"
#include "convert/formats/pickle/state_dict.h"
#include "convert/views/payloads.h"
#include "core/platform/paths.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/diagnosis/diagnosis.h"
#include "serialize/io/file_type.h"

namespace loadcombine {
namespace {

// The tables at the top of the file have whole names, and an entry's records have lost its prefix.
std::optional<std::string> NameInEntry(const Pickled& name, const OpenOptions& options) {
  const std::string entry = options.entry.value_or(".");
  const std::optional<std::string_view> text = name.text();
  if (!text) return std::nullopt;
  if (entry == "." || text == entry) return std::string(*text);
  if (!text->starts_with(entry + ".")) return std::nullopt;
  return std::string(text->substr(entry.size() + 1));
}

// Under protocols 2 and 3, Paddle flattens an array of 1 GiB or more and cuts it into pieces.
// `table` has the shape and the pieces' names under each such array's name.
absl::Status JoinPieces(const Pickled& table, const OpenOptions& options,
                        std::vector<Record>& records) {
  if (table.kind() != Pickled::Kind::kMap) return absl::OkStatus();
  std::unordered_map<std::string, Record*> unused;
  for (Record& record : records) unused.emplace(KeyOf(record), &record);
  for (std::size_t i = 0; i < table.items().size(); i += 2) {
    const std::optional<std::string> name = NameInEntry(table[i], options);
    if (!name) continue;
    absl::Status damaged =
        DataLoss(Printable(*name), ": its pieces do not add up to it; the file is damaged");
    std::vector<Record> pieces;
    Record* first = nullptr;
    for (const Pickled* key : table[i + 1].Find("slices").items()) {
      const auto piece = unused.extract(NameInEntry(*key, options).value_or(""));
      if (piece.empty() || (first != nullptr && piece.mapped()->dtype != pieces[0].dtype))
        return damaged;
      if (first == nullptr) first = piece.mapped();
      pieces.push_back(std::exchange(*piece.mapped(), Record()));
    }
    if (first == nullptr) return damaged;
    *first = Joined(std::move(pieces));
    first->name = name;
    LC_ASSIGN_OR_RETURN(first->shape,
                        ReadPickledShape(table[i + 1].Find("OriginShape"), options.limits));
    LC_ASSIGN_OR_RETURN(const std::uint64_t bytes, ByteSize(first->dtype, first->shape));
    if (bytes != first->bytes) return damaged;
  }
  std::erase_if(records, [](const Record& record) { return record.source == nullptr; });
  return absl::OkStatus();
}

// A file from paddle.save is recognised by its table of names, or by how it wraps tensors.
// WritePdparams keeps the same convention, and its files are recognised by having no frame, which
// Python's protocol 4 always has.
Checkpoint::UInt16 UInt16OfPickle(const Pickle& pickle, const InputFile& file) {
  const auto is_of_paddle = [](const Pickled& object) {
    return object.text() == kVariableTableKey || IsPaddleTensor(object);
  };
  if (file.head.starts_with("\x80\x04}X") || std::ranges::any_of(pickle.objects(), is_of_paddle))
    return Checkpoint::UInt16::kBFloat16;
  const bool has_paddle_suffix =
      StringOf(std::filesystem::path(file.source->name()).extension()).starts_with(".pd");
  return has_paddle_suffix ? Checkpoint::UInt16::kLikelyBFloat16
                           : Checkpoint::UInt16::kLikelyIntegers;
}

absl::StatusOr<std::unique_ptr<Pickle>> ReadWholePickle(ByteSource& file, const Limits& limits) {
  Cursor cursor(file);
  LC_ASSIGN_OR_RETURN(std::unique_ptr<Pickle> pickle, Pickle::Read(cursor, limits));
  LC_RETURN_IF_ERROR(CheckEndsAt(file, cursor.offset()));
  const auto refers_to_storage = [](const Pickled& object) {
    return IsStorageId(object) && object[0][0].text() == "storage";
  };
  if (std::ranges::any_of(pickle->objects(), refers_to_storage))
    return Unsupported(kUnpackedTorchDiagnosis);
  return pickle;
}

}  // namespace

// A pickle of a short tuple, such as (epoch, state), starts with its first item, and so may start
// with almost any operation. A head that is not one of the usual ones has to parse.
absl::StatusOr<bool> IsPickleFile(const InputFile& input) {
  if (StartsLikePickle(input.head)) return true;
  if (input.head.size() < 4) return false;

  // With a usual first operation in its place, this checks the protocol and rules out a vocabulary.
  std::string usual(input.head);
  usual[2] = '(';
  if (!StartsLikePickle(usual)) return false;

  const std::shared_ptr<ByteSource> source = OpenMemory(input.head);
  Cursor cursor(*source);
  const absl::Status parsed = Pickle::Read(cursor, {}).status();
  return parsed.ok() || ErrorKindOf(parsed) == ErrorKind::kTruncated;
}

absl::StatusOr<Checkpoint> ReadNestedPdparams(const InputFile& input, const OpenOptions& options) {
  LC_ASSIGN_OR_RETURN(const auto pickle, ReadWholePickle(*input.source, options.limits));
  LC_ASSIGN_OR_RETURN(PickledTree read, ReadPickledTree(*pickle, {input.source}, options.limits));
  LC_RETURN_IF_ERROR(RestorePaddleTensors(read, options.limits));
  LC_ASSIGN_OR_RETURN(Checkpoint checkpoint, NestedCheckpoint(std::move(read), options));
  checkpoint.uint16 = UInt16OfPickle(*pickle, input);
  return checkpoint;
}

absl::StatusOr<Checkpoint> ReadPdparams(const InputFile& input, const OpenOptions& options) {
  const std::shared_ptr<ByteSource>& file = input.source;
  LC_ASSIGN_OR_RETURN(const auto pickle, ReadWholePickle(*file, options.limits));
  LC_ASSIGN_OR_RETURN(StateDict state, ReadStateDict(*pickle, {file}, options));
  const Pickled& top =
      pickle->top().kind() == Pickled::Kind::kCall ? pickle->top().contents() : pickle->top();
  LC_RETURN_IF_ERROR(JoinPieces(top.Find(kPieceTableKey), options, state.records));

  std::erase_if(state.omitted, [](const Omission& entry) {
    return entry.name.ends_with(kVariableTableKey) || entry.name == kPieceTableKey;
  });
  Checkpoint checkpoint{
      {{}, std::move(state.records)}, std::move(state.omitted), std::move(state.warnings)};
  checkpoint.uint16 = UInt16OfPickle(*pickle, input);

  const Pickled& variables = top.Find(kVariableTableKey);
  if (variables.kind() == Pickled::Kind::kMap) checkpoint.context[kLayoutKey] = kPaddleLayout;
  for (std::size_t i = 0;
       i < variables.items().size() && checkpoint.variables.size() < checkpoint.records.size();
       i += 2) {
    const std::optional<std::string> name = NameInEntry(variables[i], options);
    const std::optional<std::string_view> variable = variables[i + 1].text();
    if (name && variable) checkpoint.variables.emplace(*name, *variable);
  }
  return checkpoint;
}

}  // namespace loadcombine
