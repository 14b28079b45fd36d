#include <array>
#include <atomic>
#include <csignal>
#include <future>
#include <iostream>

#include "loads/compute_loads.h"
#include "loads/kernels.h"
#include "programs/puppet.h"
#include "state/units.h"

namespace tranche::puppet {
namespace {

using loads::check;
using loads::driver;
using loads::Gpu;
using loads::Rig;

/// spin COUNT MICROSECONDS
Answer spinAndWait(const Words& words) {
  return timeTaken([&] { spin(std::stoi(words.at(1)), std::stoi(words.at(2)) * 1us, nullptr); });
}

Answer spinAndReturn(const Words& words) {
  spin(std::stoi(words.at(1)), std::stoi(words.at(2)) * 1us, nullptr);
  return {CUDA_SUCCESS};
}

/// spin-by CALL: 200 ms of small kernels through another of the driver's launch calls.
Answer spinBy(const Words& words) {
  const CudaTable& cu = driver();
  auto iterations = static_cast<uint32_t>(Nanos(50us).count() / kNanosPerIteration);
  std::array<void*, 1> parameters{&iterations};
  CUfunction kernel = gpu().spinKernel();
  const CUlaunchConfig shape{1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, 0};
  const std::map<std::string, std::function<CUresult()>> calls{
      {"ptsz",
       [&] {
         return cu.cuLaunchKernel_ptsz(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, parameters.data(),
                                       nullptr);
       }},
      {"Ex", [&] { return cu.cuLaunchKernelEx(&shape, kernel, parameters.data(), nullptr); }},
      {"Ex_ptsz",
       [&] { return cu.cuLaunchKernelEx_ptsz(&shape, kernel, parameters.data(), nullptr); }},
      {"Cooperative", [&] {
         return cu.cuLaunchCooperativeKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr,
                                             parameters.data());
       }}};
  return timeTaken([&] {
    for (int i = 0; i < 4000; ++i) {
      check(calls.at(words.at(1))());
    }
  });
}

/// transfer fill|copy: 200 ms of small ones, in the default stream.
Answer transfer(const Words& words) {
  constexpr uint64_t kBytes = 25'000'000;
  const CUdeviceptr to = Gpu::allocate(2 * kBytes);
  return timeTaken([&] {
    for (int i = 0; i < 4000; ++i) {
      check(words.at(1) == "fill"
                ? driver().cuMemsetD8Async(to, 0, kBytes, nullptr)
                : driver().cuMemcpyDtoDAsync_v2(to, to + kBytes, kBytes, nullptr));
    }
  });
}

/// 200 ms of small fills on the second card, in bursts that each follow a few like them on the
/// first.
Answer fillBothCards(const Words& /*words*/) {
  constexpr uint64_t kBytes = 25'000'000;
  const std::array cards{std::pair{Gpu(0), Gpu::allocate(kBytes)},
                         std::pair{Gpu(1), Gpu::allocate(kBytes)}};
  auto fill = [&](size_t card, int count) {
    check(driver().cuCtxSetCurrent(cards[card].first.context()));
    for (int i = 0; i < count; ++i) {
      check(driver().cuMemsetD8Async(cards[card].second, 0, kBytes, nullptr));
    }
  };
  return timeTaken([&] {
    for (int i = 0; i < 1000; ++i) {
      fill(0, 2);
      fill(1, 4);
      check(driver().cuCtxSynchronize());
    }
  });
}

/// Steps that pass from one stream to another and back, run plainly and then captured. Answers with
/// the nodes in the graph.
Answer captureAcrossStreams(const Words& /*words*/) {
  const std::array streams{Gpu::makeStream(), Gpu::makeStream()};
  CUevent event = nullptr;
  check(driver().cuEventCreate(&event, 0));
  auto step = [&] {
    for (const size_t from : {0, 1}) {
      spin(1, 20us, streams[from]);
      check(driver().cuEventRecord(event, streams[from]));
      check(driver().cuStreamWaitEvent(streams[1 - from], event, 0));
    }
  };
  for (int i = 0; i < 500; ++i) {
    step();
  }
  check(driver().cuStreamBeginCapture_v2(streams[0], CU_STREAM_CAPTURE_MODE_GLOBAL));
  for (int i = 0; i < 500; ++i) {
    step();
  }
  CUgraph graph = nullptr;
  size_t nodes = 0;
  check(driver().cuStreamEndCapture(streams[0], &graph));
  check(driver().cuGraphGetNodes(graph, nullptr, &nodes));
  return {nodes};
}

/// load NAME ROUNDS
Answer runLoad(const Words& words) {
  const Rig rig(gpu(), kNanosPerIteration);
  const loads::Round round = named(loads::busyLoads(), words.at(1)).prepare(rig);
  return timeTaken([&] {
    for (int left = std::stoi(words.at(2)); left > 0; --left) {
      round();
    }
  });
}

Answer destroyBusyStreams(const Words& /*words*/) {
  for (int i = 0; i < 50; ++i) {
    CUstream stream = Gpu::makeStream();
    spin(20, i % 2 == 0 ? 20us : 300us, stream);
    check(driver().cuStreamDestroy_v2(stream));
  }
  return {driver().cuCtxSynchronize()};
}

Answer destroyBusyContexts(const Words& /*words*/) {
  for (int i = 0; i < 20; ++i) {
    CUcontext context = nullptr;
    check(driver().cuCtxCreate_v2(&context, 0, gpu().device()));
    CUfunction kernel = Gpu::load(loads::spinPtx(), "spin");
    CUstream stream = Gpu::makeStream();
    for (int launch = 0; launch < 500; ++launch) {
      check(Gpu::launch(kernel, stream));
    }
    check(driver().cuCtxDestroy_v2(context));
  }
  return {driver().cuCtxSetCurrent(gpu().context())};
}

Answer captureBesideLaunches(const Words& /*words*/) {
  std::atomic<int> launches = 0;
  std::atomic<bool> isDone = false;
  CUstream busy = Gpu::makeStream();
  std::future<void> launcher = std::async(std::launch::async, [&] {
    check(driver().cuCtxSetCurrent(gpu().context()));
    for (; !isDone; ++launches) {
      spin(1, 100us, busy);
    }
  });
  const std::shared_ptr<void> stopLauncher(nullptr, [&](void*) { isDone = true; });
  CUstream stream = Gpu::makeStream();
  for (int i = 0; i < 10; ++i) {
    // Our own batch is still open when the capture starts, and the meter runs during it.
    spin(10, 20us, stream);
    CUgraphExec exec = loads::captureGraph(stream, [&](CUstream captured) {
      for (const int seen = launches;
           launches < seen + 150 && launcher.wait_for(1ms) != std::future_status::ready;) {
        spin(1, 20us, captured);
      }
    });
    check(driver().cuGraphLaunch(exec, stream));
  }
  isDone = true;
  launcher.get();
  return {driver().cuCtxSynchronize()};
}

/// Leaves a thread launching for ever.
Answer spinInBackground(const Words& /*words*/) {
  std::promise<void> started;
  std::thread([&started, kernel = gpu().spinKernel(), context = gpu().context()] {
    driver().cuCtxSetCurrent(context);
    for (int launches = 0; Gpu::launch(kernel) == CUDA_SUCCESS; ++launches) {
      if (launches == 1000) {
        started.set_value();
      }
    }
  }).detach();
  started.get_future().wait();
  return {CUDA_SUCCESS};
}

/// until-signal allocate|launch: answers once it is under way, and exits with 7 from a handler.
Answer workUntilSignal(const Words& words) {
  // NOLINTNEXTLINE(bugprone-signal-handler): real programs do this.
  std::signal(SIGTERM, [](int) { std::exit(7); });
  for (int round = 0;; ++round) {
    if (words.at(1) == "allocate") {
      check(driver().cuMemFree_v2(Gpu::allocate(4 * kMiB)));
    }
    spin(1, 5us, nullptr);
    if (round == 200) {
      std::cout << "0\n" << std::flush;
    }
  }
}

}  // namespace

void spin(int count, Nanos length, CUstream stream) {
  for (int i = 0; i < count; ++i) {
    gpu().spin(static_cast<uint32_t>(static_cast<double>(length.count()) / kNanosPerIteration),
               stream);
  }
}

Answer timeTaken(const std::function<void()>& submit) {
  const Nanos start = monotonicNow();
  submit();
  check(driver().cuCtxSynchronize());
  return {static_cast<uint64_t>((monotonicNow() - start).count())};
}

Orders workOrders() {
  return {{"spin", spinAndWait},
          {"queue", spinAndReturn},
          {"until-signal", workUntilSignal},
          {"spin-by", spinBy},
          {"transfer", transfer},
          {"fill-both-cards", fillBothCards},
          {"capture-across-streams", captureAcrossStreams},
          {"load", runLoad},
          {"destroy-busy-streams", destroyBusyStreams},
          {"destroy-busy-contexts", destroyBusyContexts},
          {"capture-beside-launches", captureBesideLaunches},
          {"spin-in-background", spinInBackground}};
}

}  // namespace tranche::puppet
