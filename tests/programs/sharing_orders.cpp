#include <unistd.h>

#include <array>
#include <atomic>
#include <thread>

#include "programs/puppet.h"
#include "state/units.h"

namespace tranche::puppet {
namespace {

using loads::check;
using loads::driver;
using loads::Gpu;

/// The simulated card's time that the background work has had.
std::atomic<uint64_t> nanosDone;

/// keep-busy COUNT MICROSECONDS [REST]: round after round, taking and freeing memory as it goes.
Answer keepBusy(const Words& words) {
  std::thread([count = std::stoi(words.at(1)), length = Nanos(std::stoi(words.at(2)) * 1us),
               rest = words.size() > 3 ? std::stoi(words[3]) * 1us : 0us] {
    check(driver().cuCtxSetCurrent(gpu().context()));
    for (;; nanosDone += (count * length).count()) {
      CUdeviceptr address = 0;
      driver().cuMemAlloc_v2(&address, 8 * kMiB);
      spin(count, length, nullptr);
      check(driver().cuCtxSynchronize());
      driver().cuMemFree_v2(address);
      std::this_thread::sleep_for(rest);
    }
  }).detach();
  return {CUDA_SUCCESS};
}

/// On the simulated driver such a kernel spins until the one at the other side of `place` starts.
CUfunction loadMeeting(const std::string& name) {
  return Gpu::load(".version 6.0\n.entry " + name + "(.param .u32 place) {}", name.c_str());
}

void meet(CUfunction kernel, uint32_t place, CUstream stream) {
  std::array<void*, 1> parameters{&place};
  check(driver().cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, parameters.data(), nullptr));
}

/// steps COUNT PLACE: each is 100 kernels of a millisecond, and a collective after each.
Answer runSteps(const Words& words) {
  CUfunction collective = loadMeeting("ncclDevKernelMeet");
  return timeTaken([&] {
    for (int step = std::stoi(words.at(1)); step > 0; --step) {
      for (int layer = 0; layer < 100; ++layer) {
        spin(1, 1ms, nullptr);
        meet(collective, std::stoi(words.at(2)), nullptr);
      }
      check(driver().cuCtxSynchronize());
    }
  });
}

Answer waitForLaterLaunch(const Words& /*words*/) {
  CUfunction kernel = loadMeeting("plainMeet");
  CUstream waiting = Gpu::makeStream();
  meet(kernel, 62, waiting);
  spin(3, 20us, waiting);
  meet(kernel, 63, Gpu::makeStream());
  return {driver().cuCtxSynchronize()};
}

/// The same while another stream keeps finishing work.
Answer waitBesideProgress(const Words& words) {
  const std::jthread other([](const std::stop_token& stop) {
    check(driver().cuCtxSetCurrent(gpu().context()));
    for (CUstream stream = Gpu::makeStream(); !stop.stop_requested();) {
      spin(1, 300us, stream);
      check(driver().cuStreamSynchronize(stream));
    }
  });
  return waitForLaterLaunch(words);
}

Answer queueBehindTheHost(const Words& /*words*/) {
  void* flag = nullptr;
  check(driver().cuMemAllocHost_v2(&flag, sizeof(uint32_t)));
  CUstream stream = Gpu::makeStream();
  check(driver().cuStreamWaitValue32(stream, reinterpret_cast<CUdeviceptr>(flag), 1, 0));
  spin(200, 20us, stream);
  *static_cast<volatile uint32_t*>(flag) = 1;
  return {driver().cuCtxSynchronize()};
}

Answer forkBriefly(const Words& /*words*/) {
  if (fork() == 0) {
    std::exit(driver().cuInit(0) == CUDA_ERROR_NOT_INITIALIZED ? 0 : 1);
  }
  return {0};
}

}  // namespace

Orders sharingOrders() {
  return {{"keep-busy", keepBusy},
          {"done", [](const Words&) { return Answer{nanosDone}; }},
          {"steps", runSteps},
          {"wait-for-later-launch", waitForLaterLaunch},
          {"wait-beside-progress", waitBesideProgress},
          {"queue-behind-the-host", queueBehindTheHost},
          {"fork-briefly", forkBriefly}};
}

}  // namespace tranche::puppet
