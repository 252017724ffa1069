// Prints 20 * FACTOR + 2, by one kernel that was compiled ahead of time and one that is compiled now.
#include <iostream>

#include <kernsmith/manifest.hpp>

#include "scale_obj.h"

int main() {
  const kernsmith::Device cpu = kernsmith::Device::open();
  const kernsmith::Buffer x = cpu.upload(std::vector{20});
  kernsmith::Manifest(scale_obj_manifest, {scale_obj_code, scale_obj_size}).kernel(cpu)(x);
  cpu.compile(kernsmith::Module::parse("kernel add(x: inout i32[1]) block(1) grid(1) { x[0] += 2; }"))(x);
  std::cout << x.read<int>()[0] << '\n';
}
