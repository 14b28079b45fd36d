add_library(tranche_placement STATIC
  booking.cpp growth.cpp mix.cpp outlook.cpp placer.cpp policy.cpp preemption.cpp refusal.cpp
  request.cpp topology.cpp)
target_link_libraries(tranche_placement PRIVATE fmt::fmt-header-only)
