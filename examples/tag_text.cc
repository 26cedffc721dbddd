#include <loadcombine/tagger/tagger.h>

#include <iostream>

int main(int, char** argv) {
  const auto tagger = loadcombine::Tagger::Load(argv[1]);
  if (!tagger.ok()) {
    std::cerr << tagger.status().message() << '\n';
    return 1;
  }
  const auto tagged = tagger->Tag(argv[2]);
  if (!tagged.ok()) {
    std::cerr << tagged.status().message() << '\n';
    return 1;
  }
  for (const loadcombine::TaggedWord& word : tagged->words)
    std::cout << word.range.In(argv[2]) << ' ' << word.label << '\n';
}
