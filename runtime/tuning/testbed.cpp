#include "runtime/tuning/testbed.hpp"

#include <cmath>
#include <condition_variable>
#include <cstring>
#include <limits>
#include <thread>

#include <fmt/core.h>

#include "ir/spelling.hpp"
#include "ir/typed/evaluate.hpp"
#include "runtime/memory/view.hpp"

namespace kernsmith::runtime {
namespace {

bool is_read(const ir::Function& body, std::size_t parameter) {
  return std::ranges::any_of(body.insts, [&](const ir::Inst& inst) {
    return inst.op != ir::Op::Store && inst.target != ir::none && body[inst.target].op == ir::Op::Buffer &&
           body[inst.target].imm == parameter;
  });
}

bool has_float_atomics(const ir::Function& body) {
  return std::ranges::any_of(body.insts,
                             [](const ir::Inst& inst) { return inst.op == ir::Op::AtomicAdd && is_float(inst.type); });
}

std::int64_t address_of(const View& view) { return static_cast<std::int64_t>(view.first.handle + view.first.offset); }

/// The buffer arguments, in sets that share memory.
std::vector<std::vector<std::size_t>> overlapping_sets(std::span<const Argument> arguments) {
  std::vector<std::vector<std::size_t>> sets;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (!arguments[i].is_buffer() || arguments[i].buffer().element_count() == 0) continue;
    std::vector<std::size_t> joined{i};
    for (std::vector<std::size_t>& set : sets) {
      const auto meets = [&](std::size_t j) {
        return arguments[i].buffer().view().overlaps(arguments[j].buffer().view());
      };
      if (!std::ranges::any_of(set, meets)) continue;
      joined.insert(joined.end(), set.begin(), set.end());
      set.clear();
    }
    std::erase(sets, std::vector<std::size_t>());
    sets.push_back(std::move(joined));
  }
  return sets;
}

Buffer host_bytes(DeviceState& device, const std::vector<std::byte>& bytes) {
  return make_buffer({.allocation = std::make_shared<Allocation>(device.shared_from_this(), nullptr),
                      .first = {reinterpret_cast<Handle>(bytes.data())},
                      .type = Type::U8,
                      .shape = {std::ssize(bytes)},
                      .on_host = true});
}

Scalar element_at(const std::byte* address, Type type) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, address, size_of(type));
  return Scalar::from_bits(type, bits);
}

/// An error in a sum is relative to its terms, not to what is left of them, so small values are held to `typical`.
bool agree(Scalar expected, Scalar got, double tolerance, double typical) {
  if (expected == got) return true;
  if (!is_float(expected.type())) return false;
  const auto a = expected.as<double>();
  const auto b = got.as<double>();
  if (!std::isfinite(a) || !std::isfinite(b)) return std::isnan(a) && std::isnan(b);
  return tolerance > 0 && std::abs(a - b) <= tolerance * std::max(std::abs(a), typical);
}

}  // namespace

Testbed::Testbed(const Call& call, PlainProgram& reference, std::optional<double> declared_tolerance)
    : device_(reference.device()),
      kernel_(reference.kernel().checked()),
      declared_tolerance_(declared_tolerance),
      grid_(call.grid),
      arguments_(call.arguments.begin(), call.arguments.end()),
      stream_(device_, device_.driver()->create_queue(true), Timeline::Kind::Trial) {
  if (call.stream != nullptr) call.stream->settle();
  for (const Argument& argument : arguments_) {
    if (argument.is_buffer()) argument.buffer().view().allocation->settle();
  }
  for (const std::vector<std::size_t>& members : overlapping_sets(call.arguments)) add_region(members);
  reset(true);
  reference_milliseconds_ = run(reference);
  for (Region& region : regions_) region.expected = contents(region);
}

void Testbed::add_region(const std::vector<std::size_t>& members) {
  const auto is_written = [&](std::size_t i) { return kernel_.signature.parameters[i].access != Access::In; };
  if (std::ranges::none_of(members, is_written)) return;

  const View anchor = arguments_[members[0]].buffer().view();
  std::int64_t low = 0;
  std::int64_t high = 0;
  for (const std::size_t i : members) {
    const View& view = arguments_[i].buffer().view();
    low = std::min(low, address_of(view) - address_of(anchor) + view.low);
    high = std::max(high, address_of(view) - address_of(anchor) + view.high);
  }
  Region region{.real = make_buffer({anchor.allocation, anchor.at(low), Type::U8, {high - low}, {}, anchor.on_host})};
  const Place start = region.real.view().first;
  const auto lead = static_cast<std::int64_t>(device_.traits().handles_are_addresses ? start.handle % 16
                                              : start.offset == 0                    ? 0
                                                                                     : start.offset % 16 + 16);
  region.copy = allocate_buffer(device_, Type::U8, {lead + high - low}).slice(0, lead, lead + high - low);
  region.copy.view().allocation->settle();
  region.is_poisoned = std::ranges::none_of(members, [&](std::size_t i) { return is_read(kernel_.body, i); });

  for (const std::size_t i : members) {
    View view = arguments_[i].buffer().view();
    const std::int64_t distance = address_of(view) - address_of(region.real.view());
    view.allocation = region.copy.view().allocation;
    view.first = region.copy.view().at(distance);
    arguments_[i] = make_buffer(std::move(view));
    if (is_written(i)) region.written.emplace_back(i, distance);
  }
  regions_.push_back(std::move(region));
}

void Testbed::reset(bool poison) {
  for (const Region& region : regions_) {
    if (!region.is_poisoned) {
      stream_.timeline->copy(region.real.view(), region.copy.view());
    } else if (poison) {
      // As a float of any width this is tiny, so it does not loosen a tolerance.
      const std::vector pattern(region.copy.byte_count(), std::byte{0x85});
      stream_.timeline->copy(host_bytes(device_, pattern).view(), region.copy.view());
    }
  }
}

double Testbed::run(PlainProgram& program) {
  const std::shared_ptr<const Plan> plan = program.plan({arguments_, grid_});
  const Clock::time_point start = Clock::now();
  stream_.timeline->launch(*plan, arguments_);
  return milliseconds_since(start);
}

void Testbed::run_within(PlainProgram& program, double milliseconds) {
  program.plan({arguments_, grid_});  // Compiling a variant does not count.
  std::atomic<bool> overran = false;
  const std::jthread watchdog([&](const std::stop_token& done) {
    std::mutex mutex;
    std::condition_variable_any never;
    std::unique_lock lock(mutex);
    // It goes on cancelling, in case the launch has not begun.
    while (never.wait_for(lock, done, std::chrono::duration<double, std::milli>(milliseconds), [] { return false; }),
           !done.stop_requested()) {
      overran = true;
      stream_.timeline->cancel();
    }
  });
  try {
    run(program);
  } catch (const Cancelled&) {
    if (!overran) throw;
    throw DeviceError(fmt::format("it was stopped after {:.0f} ms", milliseconds));
  }
}

std::optional<std::string> Testbed::check(PlainProgram& candidate) {
  constexpr double patience = 20;
  constexpr double least_milliseconds = 500;
  try {
    reset(true);
    run_within(candidate, std::max(least_milliseconds, patience * reference_milliseconds_));
    for (const Region& region : regions_) {
      if (std::optional<std::string> found = difference(region)) return found;
    }
    return std::nullopt;
  } catch (const Error& error) {
    return failure_of_candidate(error);
  }
}

double Testbed::time(PlainProgram& candidate, std::optional<double> to_beat) {
  constexpr int most_runs = 100;
  constexpr double enough_milliseconds = 20;
  const Clock::time_point start = Clock::now();
  double best = std::numeric_limits<double>::infinity();
  for (int runs = 1; runs <= most_runs; ++runs) {
    reset(false);
    best = std::min(best, run(candidate));
    // The first run may still have had to compile.
    const bool is_hopeless = runs >= 2 && to_beat && best > 3 * *to_beat;
    if (is_hopeless || (runs >= 3 && milliseconds_since(start) > enough_milliseconds)) break;
  }
  return best;
}

std::vector<std::byte> Testbed::contents(const Region& region) const {
  std::vector<std::byte> bytes(region.copy.byte_count());
  stream_.timeline->copy(region.copy.view(), host_bytes(device_, bytes).view());
  return bytes;
}

double Testbed::tolerance_for(Type type) const {
  if (declared_tolerance_) return *declared_tolerance_;
  if (!kernel_.fast && !has_float_atomics(kernel_.body)) return 0;
  return type == Type::F64 ? 1e-10 : type == Type::F32 ? 1e-4 : 2e-2;
}

std::optional<std::string> Testbed::difference(const Region& region) const {
  const std::vector<std::byte> got = contents(region);
  if (std::memcmp(got.data(), region.expected.data(), got.size()) == 0) return std::nullopt;

  const ir::DefaultFloatMode mode;
  std::optional<std::string> found;
  for (const std::pair<std::size_t, std::int64_t>& written : region.written) {
    const View& view = arguments_[written.first].buffer().view();
    const auto element = [&](const std::vector<std::byte>& bytes, std::int64_t at) {
      return element_at(bytes.data() + written.second + at, view.type);
    };
    const double tolerance = is_float(view.type) ? tolerance_for(view.type) : 0;
    double typical = 0;
    if (tolerance > 0) {
      view.for_each_element([&](std::int64_t at) {
        const auto value = element(region.expected, at).as<double>();
        if (std::isfinite(value)) typical += std::abs(value) / static_cast<double>(view.count);
      });
    }
    std::int64_t index = 0;
    view.for_each_element([&](std::int64_t at) {
      if (!found && !agree(element(region.expected, at), element(got, at), tolerance, typical)) {
        found = fmt::format("element {} of {} is {}, and the default gives {}", index,
                            ir::quote(kernel_.signature.parameters[written.first].name), element(got, at).to_string(),
                            element(region.expected, at).to_string());
      }
      ++index;
    });
  }
  return found;
}

std::string failure_of_candidate(const Error& error) {
  const auto* of_device = dynamic_cast<const DeviceError*>(&error);
  if (dynamic_cast<const Cancelled*>(&error) != nullptr || (of_device != nullptr && of_device->is_sticky())) throw;
  const std::string_view text = error.what();
  return std::string(text.substr(0, text.find('\n')));
}

}  // namespace kernsmith::runtime
