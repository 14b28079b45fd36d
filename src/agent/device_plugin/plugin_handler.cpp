#include "agent/device_plugin/plugin_handler.h"

#include <spdlog/spdlog.h>

#include "agent/device_plugin/kubelet.h"
#include "agent/node/booking_check.h"
#include "kube/backoff.h"
#include "kube/keys.h"
#include "kube/pod_calls.h"
#include "util/failure.h"
#include "util/lists.h"

namespace tranche::agent {
namespace {

using namespace std::chrono_literals;

/// Well inside the 30 s for which the kubelet waits.
constexpr auto kWatchPatience = 10s;

template <typename Action>
Result<> orError(Action action) {
  try {
    action();
    return Done{};
  } catch (const std::exception& error) {
    return Error("tranche: ", error.what());
  }
}

}  // namespace

Edits PluginHandler::allocate(const SlotIds& slots) {
  const std::string id = newTenantId();
  const Tenant tenant{id, slots, unixMillis(), parts_.injection.editsFor(id), {}};
  parts_.state.with([&](NodeState& state) { state.tenants[id] = tenant; });
  if (const Result<> saved = orError([&] { parts_.files.save(tenant); }); !saved) {
    spdlog::warn("{}", saved.error().message());
  }
  return tenant.edits;
}

Result<> PluginHandler::preStart(const SlotIds& slots) {
  return orError([&] {
    const std::vector<Allocation> allocations =
        allocationsOfHolder(slots, parts_.settings.device.countName);
    if (allocations.front().tenantId().empty()) {
      return;
    }
    grant(allocations);
    parts_.state.with([&](const NodeState& state) {
      for (const Allocation& allocation : allocations) {
        const auto tenant = state.tenants.find(allocation.tenantId());
        if (tenant == state.tenants.end() || !tenant->second.owner) {
          fail("the pod has gone");
        }
        parts_.injection.open(tenant->second, state.discovery);
      }
    });
  });
}

Result<> PluginHandler::preStartVcuda(const SlotIds& cores) {
  return orError([&] {
    const std::string uid =
        allocationsOfHolder(cores, std::string(kube::kVcudaCore)).front().podUid;
    const bool isKnownGood = parts_.state.with([&](const NodeState& state) {
      return std::ranges::any_of(state.tenants, [&](const auto& entry) {
        return entry.second.owner && entry.second.owner->pod.uid == uid;
      });
    });
    if (const std::string flaw = isKnownGood ? "" : awaitPod(uid).pod.flaw; !flaw.empty()) {
      fail(flaw);
    }
  });
}

std::vector<Allocation> PluginHandler::allocationsOfHolder(const SlotIds& slots,
                                                           const std::string& resource) {
  Result<std::vector<Allocation>> all = readCheckpoint(parts_.settings.folders.plugins());
  std::vector<Allocation> allocations = all ? std::move(*all) : std::vector<Allocation>();
  std::erase_if(allocations, [&](const Allocation& each) { return each.resource != resource; });
  std::set<std::string> holders;
  for (const Allocation& allocation : allocations) {
    if (std::ranges::is_permutation(allocation.slots, slots)) {
      holders.insert(allocation.podUid);
    }
  }
  if (holders.size() != 1) {
    return askPodResources(slots, resource);
  }
  std::erase_if(allocations,
                [&](const Allocation& each) { return !holders.contains(each.podUid); });
  return allocations;
}

/// The API has no ids of ours, so each container gets the last that was made for its slots. That is
/// sure only where no init container had the same slots before it.
std::vector<Allocation> PluginHandler::askPodResources(const SlotIds& slots,
                                                       const std::string& resource) {
  const std::vector<ListedContainer> listed =
      orFail(listHolders(parts_.settings.folders.kubelet / "pod-resources/kubelet.sock", resource),
             "the kubelet's checkpoint does not say whose container this is, nor does ");
  const auto holder = std::ranges::find_if(listed, [&](const ListedContainer& each) {
    return std::ranges::is_permutation(each.slots, slots);
  });
  std::vector<Allocation> allocations;
  parts_.state.with([&](const NodeState& state) {
    const auto local = std::ranges::find_if(state.pods, [&](const auto& entry) {
      const kube::PodRef& ref = entry.second.pod.ref;
      return holder != listed.end() && ref.space == holder->space && ref.name == holder->pod;
    });
    if (local == state.pods.end() ||
        std::ranges::any_of(local->second.pod.request.containers, [](const auto& each) {
          return each.role == placement::Role::Init && each.ask.cards > 0;
        })) {
      fail(
          "neither the kubelet's checkpoint nor its PodResources API says whose container this is");
    }
    for (const ListedContainer& container : listed) {
      if (container.space != holder->space || container.pod != holder->pod) {
        continue;
      }
      const Tenant* latest = nullptr;
      for (const auto& [id, tenant] : state.tenants) {
        if (std::ranges::is_permutation(tenant.slots, container.slots) &&
            (latest == nullptr || tenant.allocatedAt > latest->allocatedAt)) {
          latest = &tenant;
        }
      }
      const bool isOurs =
          latest != nullptr && (!latest->owner || latest->owner->pod.uid == local->first);
      allocations.push_back({local->first, container.container, resource, container.slots,
                             isOurs ? latest->edits : Edits{}});
    }
  });
  return allocations;
}

/// The kubelet may hear of a pod before we do.
LocalPod PluginHandler::awaitPod(const std::string& uid) {
  for (const auto deadline = Clock::now() + kWatchPatience; Clock::now() < deadline;
       kube::pause(10ms, {})) {
    const std::optional<LocalPod> local = parts_.state.with([&](const NodeState& state) {
      const LocalPod* known = state.isListed ? state.livePod(uid) : nullptr;
      return known != nullptr ? std::optional(*known) : std::nullopt;
    });
    if (local) {
      return *local;
    }
  }
  fail("the API server has not shown this pod to the agent; a static pod cannot have a GPU");
}

placement::Booking PluginHandler::settle(const LocalPod& local) {
  const kube::PodRef& pod = local.pod.ref;
  const Result<CheckedBooking> ruling = parts_.state.with([&](NodeState& state) {
    Result<CheckedBooking> ruled = checkBooking(local.pod, state);
    if (ruled) {
      state.waiting.erase(pod.uid);
    } else {
      state.waiting.try_emplace(pod.uid, Clock::now());
    }
    return ruled;
  });
  if (!ruling) {
    parts_.events.warn(pod, "WaitingForGpu", ruling.error().message());
    throw Failure(ruling.error());
  }
  if (ruling->whyPlacedHere.empty()) {
    return ruling->booking;
  }
  kube::Call call = kube::patchPod(
      pod, {{"annotations", kube::bookingAnnotations(parts_.settings.node, ruling->booking)}});
  call.timeout = 5s;
  if (const kube::Reply reply = parts_.api.send(call); !reply.isOk()) {
    fail("cannot record the pod's booking: ", reply.problem());
  }
  parts_.events.note(pod, "PlacedOnNode",
                     "The node's agent chose its cards, since " + ruling->whyPlacedHere);
  return ruling->booking;
}

/// A container that restarts has its grant already, and needs nothing of the API server.
void PluginHandler::grant(const std::vector<Allocation>& allocations) {
  const auto isGranted = [&](const Allocation& allocation) {
    return parts_.state.with([&](const NodeState& state) {
      const auto tenant = state.tenants.find(allocation.tenantId());
      return tenant != state.tenants.end() && tenant->second.owner;
    });
  };
  if (std::ranges::all_of(allocations, isGranted)) {
    return;
  }
  const LocalPod local = awaitPod(allocations.front().podUid);
  const std::lock_guard lock(ruling_);
  const placement::Booking booking = settle(local);
  const std::vector<placement::Container>& containers = local.pod.request.containers;
  for (const Allocation& allocation : allocations) {
    const auto position = static_cast<size_t>(
        std::ranges::find(containers, allocation.container, &placement::Container::name) -
        containers.begin());
    if (position == containers.size() || allocation.tenantId().empty()) {
      fail("container ", Printable{allocation.container},
           " was not set up by this agent; make the pod again");
    }
    if (isGranted(allocation)) {
      continue;
    }
    Owner owner{local.pod.ref,     allocation.container, position, containers[position].role,
                booking[position], local.terms[position]};
    parts_.state.with([&](NodeState& state) {
      // By index, as nvidia-smi in the container lists them.
      std::ranges::sort(owner.booking, {}, [&](const placement::CardBooking& onCard) {
        return state.discovery.find(onCard.uuid);
      });
      const auto known = state.tenants.find(allocation.tenantId());
      const Tenant tenant{allocation.tenantId(), allocation.slots,
                          known != state.tenants.end() ? known->second.allocatedAt : unixMillis(),
                          allocation.edits, owner};
      parts_.files.save(tenant);
      state.tenants[tenant.id] = tenant;
    });
  }
  for (const std::string& variable : local.ignoredOverrides) {
    parts_.events.warn(local.pod.ref, "OverrideIgnored",
                       variable + " cannot lift a pod's limits on this node", variable);
  }
}

}  // namespace tranche::agent
