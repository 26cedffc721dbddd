loadcombine_add_library(serialize
  SOURCES atomic_file.cc block_sums.cc cursor.cc device_destination.cc diagnosis.cc
          direct_reader.cc envelope.cc publisher.cc
          file_descriptor.cc file_probe.cc file_source.cc file_type.cc host_destination.cc index.cc
          load.cc local_files.cc mapper.cc memory_source.cc model.cc model_files.cc mover.cc note.cc
          piece_reader.cc plan.cc program.cc program_protobuf.cc read_queue.cc
          record.cc record_codec.cc record_walker.cc record_writer.cc run_reader.cc save.cc
          seal_checker.cc selector.cc sequential_source.cc strategy.cc stream_source.cc
          sums_destination.cc tensor_desc.cc
  PUBLIC loadcombine::vocab
  PRIVATE absl::function_ref PkgConfig::liburing)

if(simdjson_FOUND)
  target_sources(loadcombine_serialize PRIVATE program_json.cc)
  target_link_libraries(loadcombine_serialize PRIVATE simdjson::simdjson)
else()
  message(STATUS "There is no simdjson, so Load will refuse Paddle 3's JSON programs")
  target_sources(loadcombine_serialize PRIVATE program_json_absent.cc)
endif()

find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
target_include_directories(loadcombine_serialize SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
