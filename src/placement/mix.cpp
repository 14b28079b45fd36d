#include "placement/mix.h"

namespace tranche::placement {
namespace {

/// Enough to see a shape that is one pod in five hundred several times.
constexpr size_t kRemembered = 4096;

int lastingCards(const Container& container) {
  return container.role == Role::Init ? 0 : container.ask.cards;
}

}  // namespace

void Mix::learn(const Request& request) {
  int cardsInAll = 0;
  for (const Container& container : request.containers) {
    cardsInAll += lastingCards(container);
  }
  for (const Container& container : request.containers) {
    const int cards = lastingCards(container);
    if (cards == 0 || cardsInAll == 0) {
      continue;
    }
    const Host part{request.host.cpu / cardsInAll * cards,
                    request.host.memory / cardsInAll * cards};
    recent_.push_back(shapes_.try_emplace({container.ask, part, request.types}).first);
    ++recent_.back()->second;
    ++learned_;
    if (recent_.size() > kRemembered) {
      if (--recent_.front()->second == 0) {
        shapes_.erase(recent_.front());
      }
      recent_.pop_front();
    }
  }
}

}  // namespace tranche::placement
