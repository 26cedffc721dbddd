add_executable(loadcombine
  commands.cc completion.cc devices.cc diff_report.cc lines.cc main.cc options.cc progress_bar.cc
  report.cc table.cc tag_command.cc text_commands.cc verify_report.cc totals.cc
  bench/advice.cc bench/bench_command.cc bench/plain_read.cc bench/results.cc
  bench/stored_model.cc bench/trial.cc)
target_link_libraries(loadcombine PRIVATE loadcombine::frontend absl::str_format CLI11::CLI11
                                          PkgConfig::utf8proc)
if(LOADCOMBINE_INSTALL OR SKBUILD)
  install(TARGETS loadcombine)
endif()
