#include "backends/ref/shadow.hpp"

#include <bit>

#include "ir/limits.hpp"

namespace kernsmith::ref {
namespace {

static_assert(limits::operations <= 1U << 21 && limits::block_threads <= 1 << 10, "an Actor's fields are too narrow");

constexpr Touches any_write = only(Touch::Write) | only(Touch::AtomicWrite);

/// Two accesses race if one of them writes, and not both are atomic.
constexpr Touches rivals_of(Touch touch) {
  switch (touch) {
    case Touch::Read: return any_write;
    case Touch::Write: return any_write | only(Touch::Read) | only(Touch::AtomicRead);
    case Touch::AtomicRead: return only(Touch::Write);
    case Touch::AtomicWrite: return only(Touch::Write) | only(Touch::Read);
  }
  return 0;
}

}  // namespace

Shadow::Shadow(std::size_t cells, Touches expected, bool per_block) : per_block_(per_block) {
  for (std::size_t kind = 0; kind < touch_kinds; ++kind) {
    const auto touch = static_cast<Touch>(kind);
    if ((expected & only(touch)) == 0 || (!per_block && (expected & rivals_of(touch)) == 0)) continue;
    watched_ |= only(touch);
    pages_[kind].resize(cells / page_cells + 1);
  }
}

const Shadow::History* Shadow::find(std::size_t cell, Touch touch) const {
  if (!watches(touch)) return nullptr;
  const std::unique_ptr<Page>& page = pages_[static_cast<std::size_t>(touch)][cell / page_cells];
  return page ? &(*page)[cell % page_cells] : nullptr;
}

std::optional<Conflict> Shadow::record(std::size_t cell, Touch touch, Actor actor, Moment now) {
  const auto is_from_other_block = [&](const History& history) {
    return !per_block_ && history.when.block != 0 && history.when.block != now.block;
  };
  const auto is_from_this_phase = [&](const History& history) {
    return history.when.block == now.block && history.when.phase == now.phase;
  };

  for (Touches rivals = rivals_of(touch) & watched_; rivals != 0; rivals &= rivals - 1) {
    const History* history = find(cell, static_cast<Touch>(std::countr_zero(rivals)));
    if (history == nullptr) continue;
    if (is_from_other_block(*history)) return Conflict{history->first, history->when.block};
    if (!is_from_this_phase(*history)) continue;
    if (history->first.thread != actor.thread || history->first.is_late != 0)
      return Conflict{history->first, now.block};
    if (history->second.thread != actor.thread) return Conflict{history->second, now.block};
  }

  std::unique_ptr<Page>& page = pages_[static_cast<std::size_t>(touch)][cell / page_cells];
  if (!page) page = std::make_unique<Page>();
  History& history = (*page)[cell % page_cells];
  // Another block's access stays: it races with all that this one would race with.
  if (is_from_this_phase(history)) {
    if (history.first.thread != actor.thread) history.second = actor;
    if (actor.is_late != 0) history.first = actor;
  } else if (!is_from_other_block(history)) {
    history = {now, actor, actor};
  }
  return std::nullopt;
}

bool Shadow::is_written(std::size_t cell, Moment now) const {
  const auto has = [&](Touch touch) {
    const History* history = find(cell, touch);
    return history != nullptr && history->when.block == now.block;
  };
  return has(Touch::Write) || has(Touch::AtomicWrite);
}

}  // namespace kernsmith::ref
