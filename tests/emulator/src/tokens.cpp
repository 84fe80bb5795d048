// Splits preprocessed C++ into tokens, and finds the way among their brackets.
#include "tokens.hpp"

#include <algorithm>
#include <cctype>
#include <cstring>

namespace {

bool is_word_character(char c) { return isalnum(static_cast<unsigned char>(c)) || c == '_'; }

size_t end_of_space(const std::string &text, size_t at) {
  while (at < text.size()) {
    if (text[at] == '#')
      at = std::min(text.find('\n', at), text.size());
    else if (isspace(static_cast<unsigned char>(text[at])))
      at++;
    else
      break;
  }
  return at;
}

size_t end_of_number(const std::string &text, size_t at) {
  while (is_word_character(text[at]) || text[at] == '.' ||
         ((text[at] == '+' || text[at] == '-') && strchr("eEpP", text[at - 1])))
    at++;
  return at;
}

size_t end_of_token(const std::string &text, size_t at) {
  for (const char *symbol :
       {"<<<", ">>>", "->", "++", "--", "+=", "-=", "*=", "/=", "==", "!=", "<=", ">=", "&&"})
    if (text[at] == *symbol && text.compare(at, strlen(symbol), symbol) == 0)
      return at + strlen(symbol);
  const char first = text[at++];
  if (first == '"' || first == '\'') {
    while (at < text.size() && text[at] != first) at += text[at] == '\\' ? 2 : 1;
    return std::min(at + 1, text.size());
  }
  if (isdigit(static_cast<unsigned char>(first == '.' ? text[at] : first)))
    return end_of_number(text, at);
  while (is_word_character(first) && is_word_character(text[at])) at++;
  return at;
}

} // namespace

Tokens::Tokens(const std::string &text) {
  for (size_t at = 0; at < text.size();) {
    const size_t start = end_of_space(text, at);
    const size_t end = start < text.size() ? end_of_token(text, start) : start;
    tokens.push_back({text.substr(at, start - at), text.substr(start, end - start), "", ""});
    at = end;
  }
}

std::string Tokens::joined() const {
  std::string result;
  for (const Token &token : tokens) result += token.space + token.before + token.text + token.after;
  return result;
}

bool Tokens::is_any(size_t at, std::initializer_list<const char *> texts) const {
  return std::any_of(texts.begin(), texts.end(), [&](const char *text) { return is(at, text); });
}

bool Tokens::is_word(size_t at) const {
  if (at >= tokens.size()) return false;
  const char *text = tokens[at].text.c_str();
  return is_word_character(text[text[0] == '.']);
}

size_t Tokens::next(size_t at) const {
  int depth = 0;
  do {
    const char c = tokens[at++].text[0];
    depth += (c == '(' || c == '[' || c == '{') - (c == ')' || c == ']' || c == '}');
  } while (depth > 0 && at < tokens.size());
  return at;
}

size_t Tokens::find(size_t at, const char *text) const {
  while (at + 1 < tokens.size() && !is(at, text)) at = next(at);
  return at;
}
