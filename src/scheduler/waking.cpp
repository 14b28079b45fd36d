#include "scheduler/waking.h"

#include "cluster/pending.h"

namespace tranche::scheduler {
namespace {

/// Each is a write, and kube-scheduler often gets to the rest by itself meanwhile.
constexpr size_t kMostAtOnce = 8;

bool hasRoomOnAny(const PodRecord& record, const placement::Use& allowance,
                  const std::vector<const NodeRecord*>& nodes) {
  const placement::Outlook anyRoomWillDo;
  placement::Placer placer(record.pod.request, anyRoomWillDo, allowance);
  return std::ranges::any_of(nodes, [&](const NodeRecord* node) {
    if (node != record.node) {
      return placer.costOn(node->node).has_value();
    }
    placement::Node unreserved = node->node;
    vacate(unreserved, record.footprint);
    return placer.costOn(unreserved).has_value();
  });
}

}  // namespace

std::vector<kube::PodRef> podsToWake(Books& books) {
  const Easing easing = books.takeEasing();
  std::vector<const NodeRecord*> eased;
  for (const std::string& name : easing.nodes) {
    if (const NodeRecord* node = books.findNode(name); closureOf(node).empty()) {
      eased.push_back(node);
    }
  }
  std::vector<PodRecord*> due;
  for (PodRecord* record : books.unbound()) {
    if (!record->setAside) {
      continue;
    }
    SetAside& aside = *record->setAside;
    const placement::Use allowance = books.allowance(record->pod) + totalOf(record->footprint);
    const bool hasQuotaEased =
        record->node == nullptr &&
        (allowance.memory > aside.allowance.memory || allowance.cores > aside.allowance.cores);
    aside.isDue = aside.isDue || hasQuotaEased || (easing.budgets && aside.awaitsBudget) ||
                  hasRoomOnAny(*record, allowance, eased);
    if (aside.isDue) {
      due.push_back(record);
    }
  }
  std::ranges::sort(due, std::greater(),
                    [](const PodRecord* record) { return record->pod.priority; });
  std::vector<kube::PodRef> woken;
  for (PodRecord* record : std::span(due).first(std::min(due.size(), kMostAtOnce))) {
    record->setAside.reset();
    woken.push_back(record->pod.ref);
  }
  return woken;
}

}  // namespace tranche::scheduler
