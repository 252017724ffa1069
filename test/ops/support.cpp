#include "ops/support.hpp"

#include <cstring>
#include <iostream>

namespace kernsmith::test {
namespace {

Scalar scalar_of(Type type, long double number) {
  if (is_float(type)) return Scalar(static_cast<double>(number)).convert(type);
  return (number < 0 ? Scalar(static_cast<std::int64_t>(number)) : Scalar(static_cast<std::uint64_t>(number)))
      .convert(type);
}

long double number_of(Scalar scalar) {
  if (is_float(scalar.type())) return scalar.as<double>();
  return scalar.type() == Type::U64 ? static_cast<long double>(scalar.bits()) : scalar.as<std::int64_t>();
}

Devices open_devices() {
  const char* wanted = std::getenv("OPS_TEST_DEVICE");
  const std::string id = wanted != nullptr ? wanted : "cpu";
  try {
    return {Device::open(id), Device::open(id == "cpu" ? "ref" : "cpu")};
  } catch (const DeviceError& error) {
    std::cerr << "skipped: " << error.what() << '\n';
    std::exit(77);
  }
}

}  // namespace

const Devices& devices() {
  static const Devices& opened = *new Devices(open_devices());
  return opened;
}

std::int64_t large_count() {
  const DeviceInfo& info = devices().device.info();
  const bool is_interpreted = info.backend == "ref" || info.name.find("stand-in") != std::string::npos;
  return is_interpreted ? 33'001 : 300'007;
}

Values Values::random(Type type, Shape shape, double low, double high) {
  static std::mt19937_64 generator(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat
  std::int64_t count = 1;
  for (const std::int64_t size : shape) count *= size;
  Values values{type, std::move(shape), std::vector<long double>(count)};
  std::uniform_real_distribution<long double> anywhere(low, high);
  for (long double& number : values.numbers) {
    const long double drawn = anywhere(generator);
    number = number_of(scalar_of(type, is_float(type) ? drawn : std::floor(drawn)));
  }
  return values;
}

Values Values::read(const Buffer& buffer) {
  std::vector<std::byte> bytes(buffer.byte_count());
  buffer.read_bytes(bytes);
  Values values{buffer.type(), buffer.shape(), {}};
  for (std::size_t at = 0; at < bytes.size(); at += size_of(values.type)) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &bytes[at], size_of(values.type));
    values.numbers.push_back(number_of(Scalar::from_bits(values.type, bits)));
  }
  return values;
}

Buffer Values::on(const Device& device) const {
  Buffer buffer = device.allocate(type, shape);
  std::vector<std::byte> bytes(numbers.size() * size_of(type));
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const std::uint64_t bits = scalar_of(type, numbers[i]).bits();
    std::memcpy(&bytes[i * size_of(type)], &bits, size_of(type));
  }
  buffer.write_bytes(bytes);
  return buffer;
}

void check_values(const Buffer& got, const Values& expected, double tolerance) {
  REQUIRE(to_string(got.type()) == to_string(expected.type));
  REQUIRE(got.shape() == expected.shape);
  const std::vector<long double> numbers = Values::read(got).numbers;
  REQUIRE(numbers.size() == expected.numbers.size());
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const long double have = numbers[i], want = expected.numbers[i];
    const bool is_same = std::isnan(want) ? std::isnan(have) : have == want && std::signbit(have) == std::signbit(want);
    if (is_same || std::abs(have - want) < tolerance * std::max(1.0L, std::abs(want))) continue;
    FAIL("element " << i << " of " << numbers.size() << " is " << have << ", not " << want);
  }
}

}  // namespace kernsmith::test
