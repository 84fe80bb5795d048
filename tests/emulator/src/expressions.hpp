// Just enough of C++'s grammar to find the terms of a sum and the factors of a term.
#ifndef EMULATOR_EXPRESSIONS_HPP
#define EMULATOR_EXPRESSIONS_HPP

#include "tokens.hpp"

// The tokens from..to, without the last.
struct Range {
  size_t from, to;
};
using Ranges = std::vector<Range>;

class Expressions : public Tokens {
public:
  using Tokens::Tokens;

protected:
  // Past `<...>`, or `at` if no template's arguments start there.
  size_t skip_template_arguments(size_t at) const;
  // Each of these is empty if no expression starts at `at`.
  Ranges factors(size_t at) const;
  Ranges terms(size_t at) const;
  // What follows `=` or `return` at `at`, up to the comma, semicolon or bracket that ends it.
  Range right_side(size_t at) const;
  // The arguments or parameters within the brackets that open at `at`.
  Ranges list(size_t at) const;
  // Every term of every sum or difference in `code`, and every right side of += and -=.
  Ranges addends(Range code) const;

private:
  bool is_cast(size_t at) const;
  size_t end_of_operand(size_t at) const;
};

#endif
