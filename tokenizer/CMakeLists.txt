loadcombine_add_library(tokenizer
  SOURCES import/byte_pairs.cc import/config.cc import/own_files.cc import/parts.cc import/search.cc
          import/sentencepiece_model.cc import/settings_file.cc import/sources.cc
          import/tokenizer_json.cc import/word_pieces.cc library/sentencepiece.cc
          models/bpe.cc models/merges.cc models/sentencepiece.cc models/sentencepiece_file.cc
          models/unigram.cc models/word_piece.cc
          steps/added_tokens.cc steps/character_map.cc steps/cleaning.cc steps/decoders.cc
          steps/editor.cc steps/entities.cc steps/normal_forms.cc steps/normalizers.cc
          steps/pattern.cc steps/pinyin.cc steps/post_processor.cc steps/pre_tokenizers.cc
          steps/scanners.cc
          classes.cc conditioner.cc definition.cc padding.cc pipeline.cc registry.cc tokenizer.cc
          word_cache.cc yaml.cc
  PUBLIC loadcombine::convert
  PRIVATE absl::function_ref absl::str_format PkgConfig::pcre2 PkgConfig::sentencepiece
          PkgConfig::utf8proc PkgConfig::yaml_cpp)
target_include_directories(loadcombine_tokenizer SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})

set_source_files_properties(library/sentencepiece.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
