// PTX's number types: their names, and their bits to and from the host's floats.
#include "ptx.hpp"

#include <cmath>

namespace {

struct FloatFormat {
  const char *name;
  int bits, exponent_bits, fraction_bits;
};

constexpr FloatFormat FLOAT_FORMATS[] = {
    {"f16", 16, 5, 10},  {"bf16", 16, 8, 7}, {"tf32", 32, 8, 10}, {"f32", 32, 8, 23},
    {"f64", 64, 11, 52}, {"e4m3", 8, 4, 3},  {"e5m2", 8, 5, 2},
};

template <class To, class From> To reinterpret(From from) { return __builtin_bit_cast(To, from); }

// The bits of a finite magnitude, or those of infinity if it rounds past the largest number.
uint64_t encode_magnitude(const NumberType &type, long double value,
                          NumberType::Rounding rounding) {
  const int lowest_exponent = 2 - (1 << (type.exponent_bits - 1));
  const int exponent = value == 0 ? lowest_exponent : std::max(std::ilogb(value), lowest_exponent);
  const long double significand =
      round_to_integer(std::scalbn(value, type.fraction_bits - exponent), rounding);
  // The significand's leading one adds to the exponent, and so does a carry out of it.
  return (uint64_t(exponent - lowest_exponent) << type.fraction_bits) +
         uint64_t(std::fabs(significand));
}

} // namespace

bool parse_type(const std::string &word, NumberType &type) {
  for (const FloatFormat &format : FLOAT_FORMATS) {
    const int count = word == format.name ? 1 : word == format.name + std::string("x2") ? 2 : 0;
    type = {NumberType::FLOAT, format.bits, format.exponent_bits, format.fraction_bits, count};
    if (count) return true;
  }
  for (const int bits : {8, 16, 32, 64}) {
    type = {word[0] == 's' ? NumberType::SIGNED : NumberType::UNSIGNED, bits, 0, 0, 1};
    if (!word.empty() && strchr("bus", word[0]) && word.substr(1) == std::to_string(bits))
      return true;
  }
  type = {NumberType::UNSIGNED, 1, 0, 0, 1};
  return word == "pred";
}

long double round_to_integer(long double value, NumberType::Rounding rounding) {
  switch (rounding) {
  case NumberType::NEAREST_AWAY: return std::round(value);
  case NumberType::TOWARD_ZERO: return std::trunc(value);
  case NumberType::DOWN: return std::floor(value);
  case NumberType::UP: return std::ceil(value);
  case NumberType::NEAREST_EVEN: break;
  }
  return std::rint(value);
}

uint64_t NumberType::integer(uint64_t raw) const {
  const int unused = 64 - bits;
  return kind == SIGNED ? uint64_t(int64_t(raw << unused) >> unused) : raw << unused >> unused;
}

double NumberType::decode(uint64_t raw) const {
  if (kind != FLOAT) return kind == SIGNED ? double(int64_t(integer(raw))) : double(integer(raw));
  if (bits == 64) return reinterpret<double>(raw);
  if (exponent_bits == 8)
    return reinterpret<float>(uint32_t(raw << (32 - bits)) & ~0U << (23 - fraction_bits));
  if (exponent_bits == 4) {
    const uint32_t magnitude = raw & 0x7f;
    const double value = magnitude == 0x7f ? NAN : reinterpret<float>(magnitude << 20) * 0x1p120;
    return raw & 0x80 ? -value : value;
  }
  raw <<= 16 - bits;
  const uint32_t magnitude = raw & 0x7fff;
  const double value = magnitude > 0x7c00    ? NAN
                       : magnitude == 0x7c00 ? INFINITY
                                             : reinterpret<float>(magnitude << 13) * 0x1p112;
  return raw & 0x8000 ? -value : value;
}

uint64_t NumberType::encode(long double value, Rounding rounding) const {
  if (rounding == NEAREST_EVEN && bits == 64) return reinterpret<uint64_t>(double(value));
  if (rounding == NEAREST_EVEN && fraction_bits == 23) return reinterpret<uint32_t>(float(value));
  const int padding = bits - 1 - exponent_bits - fraction_bits;
  const uint64_t sign = uint64_t{1} << (bits - 1);
  if (std::isnan(value)) return (sign - 1) >> padding << padding;
  const uint64_t infinity = ((uint64_t{1} << exponent_bits) - 1) << fraction_bits;
  if (bits == 8) { // Every conversion to these is .satfinite.
    const uint64_t largest = exponent_bits == 4 ? sign - 2 : infinity - 1;
    return (std::signbit(value) ? sign : 0) |
           (std::isinf(value) ? largest
                              : std::min(encode_magnitude(*this, value, rounding), largest));
  }
  const bool shrinks = rounding == TOWARD_ZERO || rounding == (value > 0 ? DOWN : UP);
  const uint64_t magnitude =
      std::isinf(value) ? infinity
                        : std::min(encode_magnitude(*this, value, rounding), infinity - shrinks);
  return (std::signbit(value) ? sign : 0) | magnitude << padding;
}
