#include <iostream>

#include <kernsmith/generate.hpp>
#include <kernsmith/module.hpp>

int main() { std::cout << kernsmith::generate_cuda(kernsmith::Module::parse("kernel k() block(1) {}").kernels()); }
