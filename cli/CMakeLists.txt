# All of the command but its main function, so that the Python module can run it too.
add_library(loadcombine_cli STATIC
  commands.cc completion.cc devices.cc diff_report.cc lines.cc options.cc progress_bar.cc
  report.cc run.cc table.cc tag_command.cc text_commands.cc urls.cc verify_report.cc totals.cc
  bench/advice.cc bench/bench_command.cc bench/plain_read.cc bench/results.cc
  bench/stored_model.cc bench/trial.cc)
set_target_properties(loadcombine_cli PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
loadcombine_optimize_for_size(loadcombine_cli EXCEPT lines text_commands)
target_link_libraries(loadcombine_cli
  PUBLIC loadcombine::frontend
  PRIVATE absl::str_format CLI11::CLI11 PkgConfig::utf8proc)

add_executable(loadcombine main.cc)
target_link_libraries(loadcombine PRIVATE loadcombine_cli)
if(LOADCOMBINE_INSTALL)
  install(TARGETS loadcombine)
endif()
