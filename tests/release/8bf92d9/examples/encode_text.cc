#include <loadcombine/tokenizer/tokenizer.h>

#include <iostream>

int main(int, char** argv) {
  const auto tokenizer = loadcombine::Tokenizer::Load(argv[1]);
  if (!tokenizer.ok()) return std::cerr << tokenizer.status() << '\n', 1;
  const auto encoding = tokenizer->Encode(argv[2]);
  if (!encoding.ok()) return std::cerr << encoding.status() << '\n', 1;
  for (const std::int32_t id : encoding->ids) std::cout << id << '\n';
}
