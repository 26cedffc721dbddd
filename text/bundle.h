// The records of a combined file under one prefix, such as a tokenizer's, held in memory.
#pragma once

#include <map>

#include "core/status.h"
#include "loadcombine/convert/convert.h"
#include "text/trie.h"

namespace loadcombine {

// Names leave the prefix out. A vocabulary is kept as its record's bytes, since parsing it into a
// Vocab would take longer than all the rest. Copies share the tensors.
class Bundle {
 public:
  Bundle() = default;

  // Empty if no record has the prefix.
  static Bundle Read(std::span<const Record> records, std::string_view prefix, LoadMode mode,
                     const Limits& limits);

  bool empty() const { return tensors_.empty(); }
  bool Has(const std::string& name) const { return tensors_.contains(name); }

  // These refuse what is missing or of another type.
  const DenseTensor& Tensor(const std::string& name) const;
  template <Element T>
  std::span<const T> Values(const std::string& name) const {
    const DenseTensor& tensor = Tensor(name);
    return WithContext(name, [&] { return OrThrow(tensor.values<T>()); });
  }
  std::string_view Bytes(const std::string& name) const;
  // Borrows the record. Its values must be below `values`.
  Trie TrieIn(const std::string& name, std::size_t values) const;

  void Put(const std::string& name, DenseTensor tensor) { tensors_[name] = std::move(tensor); }
  template <Element T>
  void Put(const std::string& name, const std::vector<T>& values) {
    Put(name, OrThrow(DenseTensor::FromValues({std::ssize(values)}, values)));
  }
  void PutBytes(const std::string& name, std::string_view bytes);
  void PutTrie(const std::string& name, std::vector<Trie::Key> keys);
  // `entries` are those of a byte-exact vocabulary record.
  void PutVocab(const std::string& name, std::string_view entries, std::uint64_t count);

  Attachment ToAttachment(std::string_view prefix) const;

 private:
  std::map<std::string, DenseTensor> tensors_;
  std::map<std::string, std::uint64_t> token_counts_;  // Of those that are vocabularies.
};

}  // namespace loadcombine
