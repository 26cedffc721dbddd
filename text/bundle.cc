#include "text/bundle.h"

#include "serialize/io/memory_source.h"

namespace loadcombine {

Bundle Bundle::Read(std::span<const Record> records, std::string_view prefix, LoadMode mode,
                    const Limits& limits) {
  Bundle bundle;
  std::vector<Record> chosen;
  for (Record record : records) {
    if (!record.name || !record.name->starts_with(prefix)) continue;
    if (record.kind == RecordKind::kVocab) {
      bundle.token_counts_[record.name->substr(prefix.size())] = record.tokens;
      record.dtype = DataType::kUInt8;
      record.shape = {static_cast<std::int64_t>(record.bytes)};
    }
    record.kind = RecordKind::kDense;
    chosen.push_back(std::move(record));
  }

  Loaded loaded = OrThrow(LoadRecords(std::move(chosen), {.mode = mode}, limits));
  for (std::size_t i = 0; i < loaded.values.size(); ++i) {
    bundle.Put(KeyOf(loaded.records[i]).substr(prefix.size()),
               std::get<DenseTensor>(std::move(loaded.values[i])));
  }
  return bundle;
}

const DenseTensor& Bundle::Tensor(const std::string& name) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) ThrowMalformed("the record ", name, " is missing");
  return found->second;
}

std::string_view Bundle::Bytes(const std::string& name) const {
  const std::span<const std::uint8_t> bytes = Values<std::uint8_t>(name);
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

Trie Bundle::GetTrie(const std::string& name, std::size_t value_limit) const {
  const std::span<const std::int32_t> stored = Values<std::int32_t>(name);
  const std::span units(reinterpret_cast<const std::uint32_t*>(stored.data()), stored.size());
  return WithContext(name, [&] { return OrThrow(Trie::View(units, value_limit)); });
}

// Stored as int32, because Paddle 2 has no uint32.
void Bundle::PutTrie(const std::string& name, std::vector<Trie::Key> keys) {
  const std::vector<std::uint32_t> units = OrThrow(Trie::Build(std::move(keys)));
  Put(name, OrThrow(DenseTensor::FromBytes(DataType::kInt32, {std::ssize(units)},
                                           std::as_bytes(std::span(units)))));
}

void Bundle::PutBytes(const std::string& name, std::string_view bytes) {
  Put(name, OrThrow(DenseTensor::FromBytes(DataType::kUInt8, {std::ssize(bytes)},
                                           std::as_bytes(std::span(bytes)))));
}

void Bundle::PutVocab(const std::string& name, std::string_view entries, std::uint64_t count) {
  PutBytes(name, entries);
  token_counts_[name] = count;
}

Attachment Bundle::ToAttachment(std::string_view prefix) const {
  Attachment attachment{std::string(prefix)};
  for (const auto& [name, tensor] : tensors_) {
    std::string bytes(reinterpret_cast<const char*>(tensor.data()), tensor.nbytes());
    Record record{.source = OwnMemory(std::move(bytes), "<memory>"),
                  .bytes = tensor.nbytes(),
                  .name = Cat(prefix, name)};
    if (const auto count = token_counts_.find(name); count != token_counts_.end()) {
      record.kind = RecordKind::kVocab;
      record.tokens = count->second;
      record.vocab_mode = VocabMode::kByteExact;
    } else {
      record.dtype = tensor.dtype();
      record.shape = tensor.shape();
    }
    attachment.records.push_back(std::move(record));
  }
  return attachment;
}

}  // namespace loadcombine
