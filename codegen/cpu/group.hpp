#pragma once

#include <map>

#include "codegen/cpu/frame.hpp"

namespace kernsmith::codegen::cpu {

/// A view of a buffer may start at any element, and foreign memory anywhere.
inline const llvm::Align unaligned(1);

/// Where one part lies in the block.
struct Part {
  Value* number;  ///< Among the block's parts, as an i64.
  std::array<Lanes, 3> thread;
  Value* mask;  ///< The lanes that hold threads.
};

/// Writes a stretch for one group. Its members are spread over group_*.cpp.
///
/// Code that is not harmless runs only if some lane of the group is active, though a whole part may be idle.
class Group {
 public:
  /// The parts are listed row by row.
  Group(Frame& frame, std::vector<Part> parts, std::size_t parts_across);

  /// A Yield at the end goes to `yields_to`. Uniform variables are left in `next_values` until all groups have run.
  void run(const Stretch& stretch, Id yields_to, std::map<Id, Value*>& next_values);
  /// Writes one instruction that is uniform, outside any stretch.
  Lanes uniform(Id id);

 private:
  using Masks = llvm::SmallVector<Value*, 8>;
  using Vectors = llvm::SmallVector<Value*, 16>;
  /// One for each part, or one for all.
  using Values = llvm::SmallVector<Lanes, 4>;

  /// A vector for each part; or a scalar for each, with a stride; or one scalar if it is uniform.
  struct Variable {
    Masks cells;
    llvm::Type* held;
    bool is_vector;
    bool is_strided = false;
    Value* stride = nullptr;
    bool is_exact = true;
  };

  /// A loop or a Scope.
  struct Target {
    std::array<llvm::BasicBlock*, 2> next{};  // for all lanes at once: after `break`, and after `continue`
    std::array<Masks, 2> gone;                // likewise, cells for the lanes that have gone ahead alone
  };

  // group.cpp
  [[nodiscard]] const Lanes& at(Id id, std::size_t part) const;
  Value* vector(Id id, std::size_t part) { return simd_.vector(at(id, part), function_[id].type); }
  Value* scalar(Id id) { return simd_.scalar(at(id, 0), function_[id].type); }
  [[nodiscard]] bool is_idle(std::size_t part) const { return Simd::is_empty(masks_[part]); }
  /// Gives the instruction a value in each part that is not idle, or one for all if it is uniform.
  void define(Id id, const std::function<Lanes(std::size_t)>& compute);
  void instruction(Id id);
  Lanes leaf(const ir::Inst& inst, std::size_t part);
  void import(Id id);
  void keep(Id id, Id as);
  Value* kept_vector(Id id, std::size_t part);
  Variable make_variable(Type type, bool is_uniform, const Values* strided);
  Lanes read(const Variable& variable, Type type, std::size_t part);
  void write(const Variable& variable, Type type, std::size_t part, const Lanes& value);
  void assign(Id id);
  void check(const ir::Inst& inst);
  void call_extern(Id id);
  void remark(const ir::Inst& inst, const char* text) const;

  // group_control.cpp
  void body(std::span<const Id> ids);
  void uniform_branch(Id id);
  void masked_branch(Id id);
  void loop(Id id);
  void scope(Id id);
  void exit(Id id);
  Target& open_target(Id id);
  void advance(const Variable& counter, const ir::Inst& loop);
  void reset(const Masks& cells);
  /// Takes out of the masks the lanes that have left for somewhere beyond the construct. Says whether any may have.
  bool drop_departed(Id construct, bool and_broken);
  [[nodiscard]] bool is_harmless(const ir::Body& ids) const;
  Value* any_active();
  void if_any_active(const std::function<void()>& write);

  // group_memory.cpp
  /// One part's share of an access.
  struct Access {
    const ir::Inst& inst;
    const ir::Inst& array;
    Value* memory;
    Lanes index;  // in elements; if it is no vector, it is exact
    Type index_type;
    Value* mask;
    llvm::Type* element;
    bool is_own;  // no other worker sees the memory, and there is room around it
  };
  Access access(const ir::Inst& inst, std::size_t part);
  void declare_private(Id id);
  Value* address(const Access& access, std::int64_t lane = 0);
  Value* safe_address(const Access& access, Value* address);
  llvm::SmallVector<Value*, 16> lane_addresses(const Access& access, Value* indices);
  Lanes load(const Access& access);
  Value* load_consecutive(const Access& access);
  /// A few runs of elements that cover those of all lanes.
  struct Window {
    Access run;
    std::vector<int> elements;  // for each lane, its element in the run or -1
    int length;
  };
  std::vector<Window> windows(const Access& access);
  Value* load_windows(const std::vector<Window>& windows);
  bool store_windows(const Access& access, Value* values);
  /// For a small private array: each of its elements, with the lanes that name it.
  std::vector<std::pair<Value*, Value*>> private_elements(const ir::Inst& inst, std::size_t part);
  void load(Id id);
  void store(Id id);
  void store_alone(Id id);
  /// If the index is likely to have that slope: whether it has, with all lanes active, and the access as it then is.
  std::optional<std::pair<Value*, Access>> guess_slope(const Access& access, int slope);
  Value* gather(const Access& access);
  void store(const Access& access, const Lanes& value);
  void store_consecutive(const Access& access, Value* values);
  void scatter(const Access& access, Value* values);
  /// For an access to a shared array at constant indices: the aligned vectors that it touches, each with a shuffle.
  std::optional<std::map<std::int64_t, std::vector<int>>> chunks(const Access& access);
  void prefetch(const ir::Inst& inst, Value* distance);
  void prefetch_for_later_groups(Id id);
  /// A loop over the active lanes. `write` is given the lane's number and its element of each vector.
  void each_lane(Value* mask, std::span<Value* const> vectors,
                 const std::function<void(Value*, std::span<Value* const>)>& write);

  // group_pieces.cpp
  [[nodiscard]] std::size_t most_interleaved() const;
  bool lies_apart(const Access& access, std::size_t piece = 1);
  std::vector<Access> accesses_apart(Id id, std::size_t count, std::size_t piece);
  Access shifted(Access access, Value* by);
  /// Each lane's element and those that follow it, as a vector for each.
  Vectors load_pieces(const Access& access, int length);
  void store_pieces(const Access& access, const Vectors& values);
  bool access_columns(Id id);
  bool load_with_run(Id id);
  void store_run(std::span<const Id> run);
  struct Walk {
    Value* square;
    Value* step;      // within the square
    Value* is_long;   // the loop fills at least one
    Value* past_end;  // by how many steps this square reaches past the loop's end
  };
  Walk walk(const Access& access, Id loop);
  Value* load_along_rows(const Access& access, Id loop);
  void store_along_rows(const Access& access, Id loop, Value* values);

  // group_together.cpp
  void atomic(Id id);
  Value* atomic_element(const Access& access, Value* address, std::span<Value* const> values);
  Value* combine(const ir::Inst& inst, Value* old, std::span<Value* const> values);
  Value* atomic_lanes(Id id, const Access& cells, std::size_t part);
  bool atomic_on_one_cell(Id id, const Access& cell);
  void warp(Id id);
  Lanes shuffle(const ir::Inst& inst, std::size_t part, Value* whole_warp);

  Frame& frame_;
  llvm::IRBuilderBase& b_;
  Simd& simd_;
  const ir::Function& function_;
  const Plan& plan_;
  std::vector<Part> parts_;
  std::size_t parts_across_;
  Masks masks_;
  std::unordered_map<Id, Values> values_;
  std::unordered_map<Id, Variable> variables_;
  std::unordered_map<Id, Target> targets_;
};

}  // namespace kernsmith::codegen::cpu
