#include "backends/ref/host_call.hpp"

#include <memory>
#include <string>

#include <ffi.h>

#include <kernsmith/error.hpp>

namespace kernsmith::ref {
namespace {

ffi_type* c_type(Type type) {
  switch (type) {
    case Type::I8: return &ffi_type_sint8;
    case Type::I16: return &ffi_type_sint16;
    case Type::I32: return &ffi_type_sint32;
    case Type::I64: return &ffi_type_sint64;
    case Type::Bool:
    case Type::U8: return &ffi_type_uint8;
    case Type::U16: return &ffi_type_uint16;
    case Type::U32: return &ffi_type_uint32;
    case Type::U64: return &ffi_type_uint64;
    case Type::F32: return &ffi_type_float;
    case Type::F64: return &ffi_type_double;
    default: throw InternalError("no host function takes " + std::string(to_string(type)));
  }
}

struct Prototype {
  std::vector<ffi_type*> parameters;
  ffi_cif description{.abi = FFI_DEFAULT_ABI};  // points into `parameters`
};

}  // namespace

HostCall host_call(void* address, const std::vector<Type>& parameters, std::optional<Type> result) {
  const auto prototype = std::make_shared<Prototype>();
  for (const Type type : parameters) prototype->parameters.push_back(c_type(type));
  if (ffi_prep_cif(&prototype->description, FFI_DEFAULT_ABI, parameters.size(),
                   result ? c_type(*result) : &ffi_type_void, prototype->parameters.data()) != FFI_OK) {
    throw InternalError("libffi refuses a function of scalars");
  }
  return [prototype, address, result](std::span<std::uint64_t> arguments) {
    std::vector<void*> addresses;
    addresses.reserve(arguments.size());
    for (std::uint64_t& bits : arguments) addresses.push_back(&bits);
    std::uint64_t returned = 0;
    ffi_call(&prototype->description, reinterpret_cast<void (*)()>(address), &returned, addresses.data());
    return Scalar::from_bits(result.value_or(Type::U64), returned).bits();
  };
}

}  // namespace kernsmith::ref
