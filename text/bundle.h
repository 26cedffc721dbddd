// The records of a combined file under one prefix, such as a tokenizer's, held in memory.
#pragma once

#include <map>

#include "loadcombine/convert/convert.h"
#include "text/errors.h"
#include "text/trie.h"

namespace loadcombine {

// Names omit the prefix. A vocabulary stays as its record's raw bytes, because parsing it into a
// Vocab would dominate the load time. Copies share the tensors.
class Bundle {
 public:
  // Empty if no record has the prefix.
  static Bundle Read(std::span<const Record> records, std::string_view prefix, LoadMode mode,
                     const Limits& limits);

  bool Has(const std::string& name) const { return tensors_.contains(name); }

  // These throw if the record is missing or has another dtype.
  const DenseTensor& Tensor(const std::string& name) const;
  template <Element T>
  std::span<const T> Values(const std::string& name) const {
    const absl::StatusOr<std::span<const T>> values = Tensor(name).values<T>();
    if (!values.ok()) Throw(WithErrorKind(ErrorKind::kDamaged, Annotate(name, values.status())));
    return *values;
  }
  std::string_view Bytes(const std::string& name) const;
  // The trie borrows the record. Its values must be below `value_limit`.
  Trie GetTrie(const std::string& name, std::size_t value_limit) const;

  void Put(const std::string& name, DenseTensor tensor) { tensors_[name] = std::move(tensor); }
  template <Element T>
  void Put(const std::string& name, const std::vector<T>& values) {
    Put(name, OrThrow(DenseTensor::FromValues({std::ssize(values)}, values)));
  }
  void PutBytes(const std::string& name, std::string_view bytes);
  void PutTrie(const std::string& name, std::vector<Trie::Key> keys);
  // `entries` is the payload of a byte-exact vocabulary record.
  void PutVocab(const std::string& name, std::string_view entries, std::uint64_t count);

  Attachment ToAttachment(std::string_view prefix) const;

 private:
  std::map<std::string, DenseTensor> tensors_;
  std::map<std::string, std::uint64_t> token_counts_;  // For the vocabulary records.
};

}  // namespace loadcombine
