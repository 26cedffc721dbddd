#include "convert/formats/pickle/entries.h"

#include "convert/formats/pickle/pickled_tensor.h"

namespace loadcombine {

std::optional<Entries> Entries::Of(const Pickled& object) {
  const auto is_container = [](const Pickled& each) {
    return each.kind() == Pickled::Kind::kMap || each.kind() == Pickled::Kind::kSequence;
  };
  if (is_container(object)) return Entries(object, false);
  if (is_container(object.contents())) return Entries(object.contents(), false);
  if (object.callee() != "collections.OrderedDict") return std::nullopt;
  return Entries(object.arguments()[0], true);  // As Python 2 writes it.
}

std::size_t Entries::size() const {
  return holder_ == nullptr ? named_.size() : holder_->items().size() / (is_map() ? 2 : 1);
}

const Pickled& Entries::Value(std::size_t i) const {
  if (holder_ == nullptr) return *named_[i].value;
  return is_map() ? (*holder_)[2 * i + 1] : has_pairs_ ? (*holder_)[i][1] : (*holder_)[i];
}

const Pickled* Entries::KeyObject(std::size_t i) const {
  if (is_map()) return &(*holder_)[2 * i];
  return has_pairs_ ? &(*holder_)[i][0] : nullptr;
}

std::optional<std::string_view> Entries::TextKey(std::size_t i) const {
  if (holder_ == nullptr) return named_[i].name;
  const Pickled* key = KeyObject(i);
  return key != nullptr ? key->text() : std::nullopt;
}

absl::StatusOr<std::string> Entries::Key(std::size_t i) const {
  if (const std::optional<std::string_view> text = TextKey(i)) return std::string(*text);
  const Pickled* key = KeyObject(i);
  if (key == nullptr) return Cat(i);
  if (key->string_bytes() > Pickled::kMaxKeptStringBytes) {
    return OverLimit("the key at offset ", key->offset(), " has ", key->string_bytes(),
                     " bytes, and a name at most ", Pickled::kMaxKeptStringBytes);
  }
  if (const std::optional<std::int64_t> integer = key->integer()) return Cat(*integer);
  return TextOfNumpyScalar(*key).value_or(PositionalKey(i));
}

}  // namespace loadcombine
