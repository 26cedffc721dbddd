#include <loadcombine/loadcombine.h>
#include <loadcombine/tokenizer/tokenizer.h>

#include <iostream>

int main(int, char** argv) {
  loadcombine::LoadOptions options;
  options.selection.only = {"embeddings.*", "encoder.*"};
  const auto weights = loadcombine::Load(argv[1], options);
  if (!weights.ok()) {
    std::cerr << weights.status().message() << '\n';
    return 1;
  }

  const auto tokenizer = loadcombine::Tokenizer::Load(argv[1]);
  if (!tokenizer.ok()) {
    std::cerr << tokenizer.status().message() << '\n';
    return 1;
  }
  loadcombine::EncodeOptions how = tokenizer->defaults();
  how.padding.reset();
  const auto encoding = tokenizer->Encode({argv[2]}, how);
  if (!encoding.ok()) {
    std::cerr << encoding.status().message() << '\n';
    return 1;
  }

  std::cout << weights->values.size() << " tensors, " << encoding->ids.size() << " ids\n";
}
