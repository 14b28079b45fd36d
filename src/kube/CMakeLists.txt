add_library(tranche_kube STATIC
  credentials.cpp device_config.cpp events.cpp formats.cpp json.cpp lease.cpp outbox.cpp
  pod_calls.cpp quantity.cpp read_pod.cpp readers.cpp resources.cpp transport.cpp watch.cpp yaml.cpp)
target_link_libraries(tranche_kube
  PUBLIC tranche_placement tranche_state nlohmann_json::nlohmann_json spdlog::spdlog Threads::Threads
  PRIVATE CURL::libcurl yaml-cpp)
