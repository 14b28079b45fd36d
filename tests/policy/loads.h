// Jobs for the virtual card, shaped like those of tranche bench and tests/gpu.
#pragma once

#include "policy/virtual_host.h"

namespace tranche::test {

/// Steps of `count` kernels in a row and a wait for them. It would keep the card busy.
inline Load busy(int count, Nanos length, const Load& wait = &Program::synchronise) {
  return [=](Program& program) {
    for (int left = count; left > 0; --left) {
      program.launch(length, 0);
    }
    wait(program);
  };
}

/// Steps of 5 us kernels that the host launches 30 us apart, and a wait. It needs 17%. Steps of
/// one length would fall in with the driver's round, by a chance that lasts for seconds.
inline Load hostBound() {
  return [](Program& program) {
    for (int64_t left = program.randomBetween(60us, 140us) / 1us; left > 0; --left) {
      program.launch(5us, 0);
      program.think(program.randomBetween(22us, 30us));
    }
    program.synchronise();
  };
}

/// An eager training step: 340 launches of 85 kinds, most of them tiny. It needs 22%.
inline void training(Program& program) {
  for (int launch = 0; launch < 340; ++launch) {
    const int function = launch % 85;
    program.launch(function % 17 == 0 ? 40us : 2us + function % 5 * 1us, function);
    program.think(program.randomBetween(12us, 34us));
  }
  program.synchronise();
}

/// Eager generation: 750 tiny launches for each token, and the card keeps up. It needs 17%.
inline void generation(Program& program) {
  for (int launch = 0; launch < 750; ++launch) {
    program.launch(1us + launch % 5 * 1us, launch % 45);
    program.think(program.randomBetween(8us, 20us));
  }
  program.synchronise();
}

inline const Load kMatmul = busy(5, 1400us);
inline const Load kBusy = busy(10, 1ms);

/// Most of the work is one launch in 300, which looks like the others.
inline void rareLong(Program& program) {
  for (int launch = 0; launch < 300; ++launch) {
    program.launch(10us, 0);
  }
  busy(1, 8ms)(program);
}

/// One function whose launches take from 20 us to 5 ms.
inline void mixed(Program& program) {
  for (const auto& [count, length] :
       {std::pair(100, 20us), std::pair(1, 5000us), std::pair(20, 100us)}) {
    for (int launch = 0; launch < count; ++launch) {
      program.launch(length, 0);
    }
  }
  busy(3, 1ms)(program);
}

/// Requests of `count` kernels, with a random rest after each. Adds their times to `latencies`.
inline Load server(int count, Nanos length, Nanos meanRest,
                   std::vector<Nanos>* latencies = nullptr) {
  return [=](Program& program) {
    const Nanos began = program.elapsed();
    busy(count, length)(program);
    if (latencies != nullptr) {
      latencies->push_back(program.elapsed() - began);
    }
    program.think(program.randomBetween(meanRest / 2, meanRest * 3 / 2));
  };
}

/// Runs `before` until `change`, and then `after`.
inline Load phases(const Load& before, Nanos change, const Load& after) {
  return [=](Program& program) { (program.elapsed() < change ? before : after)(program); };
}

inline Limits capped(unsigned percent) {
  return {.ceiling = percent, .share = percent};
}

inline Limits borrowing(unsigned share) {
  return {.share = share};
}

}  // namespace tranche::test
