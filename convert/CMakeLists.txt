loadcombine_add_library(convert
  SOURCES archive/archive_reader.cc archive/archive_tree.cc archive/gzip_source.cc
          checkpoint/checkpoint.cc checkpoint/folder.cc checkpoint/pdparams.cc
          checkpoint/pdparams_writer.cc checkpoint/pickle.cc checkpoint/pickled_tensor.cc
          checkpoint/safetensors.cc checkpoint/safetensors_writer.cc checkpoint/shards.cc
          checkpoint/state_dict.cc checkpoint/torch.cc
          rename/apply.cc rename/pattern.cc rename/presets.cc rename/rename.cc rename/rules.cc
          views/box.cc views/gatherer.cc views/payloads.cc
          attachment.cc bundle.cc carried_metadata.cc convert.cc diff.cc hub.cc json.cc
          json_value.cc layer_names.cc lexicon.cc open.cc output_path.cc program_fit.cc reindex.cc
          rewrite.cc save_any.cc suffixes.cc text_input.cc vocab_file.cc
  PUBLIC loadcombine::serialize
  PRIVATE absl::function_ref absl::str_format LibArchive::LibArchive simdjson::simdjson ZLIB::ZLIB)
