loadcombine_add_library(convert
  FOLDERS archive compare json views formats formats/* transform transform/rename open verify write
  PUBLIC loadcombine::serialize
  PRIVATE absl::function_ref absl::str_format LibArchive::LibArchive OpenSSL::Crypto
          PkgConfig::isal simdjson::simdjson ZLIB::ZLIB)

# The exceptions loop over elements, or take many steps for each tensor of a pickle.
loadcombine_optimize_for_size(loadcombine_convert
  EXCEPT archive/ "compare/(fingerprint|numbers|value_differences)" formats/distributed/pieces
         formats/onnx/repeated_field "formats/pickle/(pickle[.]|pickled_tensor|state_dict|tensor_)"
         formats/torch/torch views/)

# As one unit, it would keep a core busy for minutes while the others wait.
set_target_properties(loadcombine_convert PROPERTIES UNITY_BUILD_BATCH_SIZE 40)

# Header-only and private, so the installed package does not need them.
target_include_directories(loadcombine_convert SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
target_link_libraries(loadcombine_convert PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
