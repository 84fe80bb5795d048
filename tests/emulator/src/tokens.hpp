// Preprocessed C++ as tokens that can be edited and put together again, with every line where it
// was.
#ifndef EMULATOR_TOKENS_HPP
#define EMULATOR_TOKENS_HPP

#include <initializer_list>
#include <string>
#include <vector>

struct Token {
  std::string space; // before it: white space and the preprocessor's lines
  std::string text;
  std::string before, after; // added text, which searches do not see
};

class Tokens {
public:
  explicit Tokens(const std::string &text);
  std::string joined() const;

protected:
  std::vector<Token> tokens;

  bool is(size_t at, const char *text) const {
    return at < tokens.size() && tokens[at].text == text;
  }
  bool is_any(size_t at, std::initializer_list<const char *> texts) const;
  // A name, a keyword or a number.
  bool is_word(size_t at) const;
  // The next token at this depth: past the closing bracket, if `at` opens one.
  size_t next(size_t at) const;
  size_t find(size_t at, const char *text) const;
};

#endif
