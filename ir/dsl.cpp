#include <kernsmith/dsl.hpp>

#include <set>

namespace kernsmith::dsl {
namespace {

/// The kernel that a thread is building, for as long as this lives. One may be built in the middle of another.
class Progress {
 public:
  explicit Progress(Builder& builder) : builder(builder), outer_(std::exchange(innermost, this)) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { innermost = outer_; }

  static Progress& current() {
    if (innermost == nullptr) throw ArgumentError("a kernel's values and statements belong inside dsl::kernel");
    return *innermost;
  }

  Builder& builder;
  bool has_own_places = false;
  std::set<std::string> bound_wide_sizes;

 private:
  static inline thread_local Progress* innermost = nullptr;
  Progress* outer_;
};

}  // namespace

Module kernel(std::string_view name, const std::function<void()>& define, Here here) {
  Builder own;
  add_kernel(own, name, define, here);
  return own.finish();
}

void add_kernel(Builder& builder, std::string_view name, const std::function<void()>& define, Here here) {
  Progress progress(builder);
  detail::builder_at(here).begin_kernel(name);
  define();
  builder.end();
}

Builder& builder() { return Progress::current().builder; }

void at(const SourceLocation& location) {
  Progress::current().has_own_places = true;
  builder().at(location);
}

Builder& detail::builder_at(Here here) {
  if (!Progress::current().has_own_places) builder().at({here.file_name(), here.line()});
  return builder();
}

std::vector<Expr> detail::exprs_of(Integers integers) {
  std::vector<Expr> exprs;
  for (const Integer& integer : integers) exprs.push_back(integer.expr);
  return exprs;
}

Expr detail::element(Expr array, Integers indices) {
  if (indices.size() == 0) throw ArgumentError("an element needs an index for each axis");
  return builder_at(indices.begin()->here).index(array, exprs_of(indices));
}

Expr detail::buffer(std::string_view name, Access access, Expr element, Integers dims, Here here) {
  std::vector<Expr> exprs;
  for (const Integer& dim : dims) {
    const bool binds_wide = !dim.wide_size.empty() && Progress::current().bound_wide_sizes.insert(dim.wide_size).second;
    exprs.push_back(binds_wide ? builder().wide_size(dim.wide_size) : dim.expr);
  }
  return builder_at(here).buffer(name, access, element, exprs);
}

void detail::attribute(Attribute attribute, Integers counts) {
  builder_at(counts.begin()->here).attribute(attribute, exprs_of(counts));
}

}  // namespace kernsmith::dsl
