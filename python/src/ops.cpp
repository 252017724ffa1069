#include <list>

#include <nanobind/stl/string.h>

#include <kernsmith/ops.hpp>

#include "callable.hpp"
#include "ctrl_c.hpp"
#include "gil.hpp"

namespace kernsmith::python {
namespace {

struct DeviceOps {
  explicit DeviceOps(const std::string& id) : device(Device::open(id)), ops(device) {}

  Device device;
  Ops ops;
};

/// One call of an operation. The GIL is held, and is released while the device works.
class Call {
 public:
  Call(const DeviceOps& on, const std::string& name) : on_(on), signature_(OpSignature::named(name)) {}

  void take(const std::string& name, nb::handle value) {
    const OpSignature::Input& input = signature_.input(name);
    if (!input.choices.empty()) {
      arguments_.emplace_back(name, signature_.choice(name, nb::str(value).c_str()));
    } else {
      naming(name, [&] { return input.scalar ? Argument(scalar_from(value)) : Argument(buffer_from(value, false)); });
    }
  }

  void take_out(nb::handle value) {
    naming(std::string(signature_.results[0]), [&] { return buffer_from(value, true); });
  }

  nb::list run() {
    std::vector<Buffer> results;
    watch_for_ctrl_c();
    {
      const WithoutGil released;
      if (has_cuda_tensor_) wait_for_default_cuda_stream(on_.device);
      results = on_.ops.call(signature_.name, arguments_);
      if (out_on_host_) copy(results[0], out_on_host_);
    }
    nb::list objects;
    for (const Buffer& result : results) objects.append(keeps_results_on_device_ ? nb::cast(result) : to_numpy(result));
    return objects;
  }

 private:
  template <class Convert>
  void naming(const std::string& name, const Convert& convert) {
    try {
      arguments_.emplace_back(name, convert());
    } catch (const ArgumentError& error) {
      throw ArgumentError("the value of '" + name + "': " + error.what());
    }
  }

  Buffer buffer_from(nb::handle object, bool is_out) {
    keeps_results_on_device_ |= is_out || nb::isinstance<Buffer>(object);
    if (nb::isinstance<Buffer>(object)) return nb::cast<Buffer>(object);
    const Layout& layout = borrowed_.emplace_back(object).layout();
    if (is_out && layout.read_only) throw ArgumentError("it is read-only");
    if (layout.cuda_device >= 0) has_cuda_tensor_ = keeps_results_on_device_ = true;
    const std::string& backend = on_.device.info().backend;
    if (layout.cuda_device >= 0 || backend == "cpu" || backend == "ref") return layout.wrap(on_.device);
    if (!is_out) return copy_to(on_.device, layout.wrap(host_device()));
    out_on_host_ = layout.wrap(host_device());
    return on_.device.allocate(out_on_host_.type(), out_on_host_.shape());
  }

  const DeviceOps& on_;
  const OpSignature& signature_;
  std::list<BorrowedArray> borrowed_;
  NamedArguments arguments_;
  Buffer out_on_host_;
  bool has_cuda_tensor_ = false;
  bool keeps_results_on_device_ = false;
};

}  // namespace

void bind_ops(nb::module_& core) {
  nb::class_<DeviceOps>(core, "Ops")
      .def(nb::init<const std::string&>())
      .def(
          "call",
          [](const DeviceOps& on, const std::string& name, const nb::dict& arguments, nb::handle out) {
            Call call(on, name);
            for (const auto [key, value] : arguments) {
              if (!value.is_none()) call.take(nb::cast<std::string>(key), value);
            }
            if (!out.is_none()) call.take_out(out);
            return call.run();
          },
          nb::arg("name"), nb::arg("arguments"), nb::arg("out").none());
}

}  // namespace kernsmith::python
