// Splits expressions by their punctuation, without knowing what any name means.
#include "expressions.hpp"

size_t Expressions::skip_template_arguments(size_t at) const {
  if (!is(at, "<") || !tokens[at].space.empty()) return at;
  size_t end = at;
  for (int depth = 0; end < tokens.size() && !is_any(end, {";", ")"}); end = next(end)) {
    depth += is(end, "<") - is(end, ">");
    if (depth == 0) return is(end + 1, "(") ? end + 1 : at;
  }
  return at;
}

bool Expressions::is_cast(size_t at) const {
  if (!is(at, "(")) return false;
  const size_t end = next(at);
  return is_word(end) || is_any(end, {"~", "!"}) ||
         is_any(end - 2, {"float", "double", "int", "unsigned", "long", "short", "char", "*"});
}

size_t Expressions::end_of_operand(size_t at) const {
  const size_t start = at;
  while (is_any(at, {"-", "+", "!", "~", "*", "&", "++", "--", "sizeof"}) || is_cast(at))
    at = next(at);
  if (!(is_word(at) || is(at, "(")) || is_any(at, {"return", "else", "do", "case"})) return start;
  for (at = skip_template_arguments(next(at));;) {
    if (is_any(at, {"(", "[", "++", "--"}))
      at = next(at);
    else if (is_any(at, {".", "->"}))
      at += 2;
    else if (is(at, ":") && is(at + 1, ":") && is_word(at + 2))
      at += 3;
    else
      return at;
  }
}

Ranges Expressions::factors(size_t at) const {
  Ranges found;
  for (size_t end; (end = end_of_operand(at)) > at; at = end + 1) {
    found.push_back({at, end});
    if (!is_any(end, {"*", "/", "%"})) break;
  }
  return found;
}

Ranges Expressions::terms(size_t at) const {
  Ranges found;
  for (Ranges parts; !(parts = factors(at)).empty(); at = parts.back().to + 1) {
    found.push_back({at, parts.back().to});
    if (!is_any(parts.back().to, {"+", "-"})) break;
  }
  return found;
}

Range Expressions::right_side(size_t at) const {
  size_t end = at + 1;
  while (end < tokens.size() && !is_any(end, {",", ";", ")", "]", "}"})) end = next(end);
  return {at + 1, end};
}

Ranges Expressions::list(size_t at) const {
  Ranges found;
  do found.push_back(right_side(at));
  while (is(at = found.back().to, ","));
  return found;
}

Ranges Expressions::addends(Range code) const {
  Ranges found;
  const auto add = [&](const Ranges &more) { found.insert(found.end(), more.begin(), more.end()); };
  for (size_t at = code.from; at < code.to;) {
    // A statement's head is no operand, though it looks like a call.
    const bool is_head = is_any(at, {"if", "for", "while", "switch"});
    const Ranges parts = is_head ? Ranges{{at, next(find(at, "("))}} : terms(at);
    if (parts.size() > 1) add(parts);
    const size_t end = parts.empty() ? at : parts.back().to;
    for (; at < end; at = next(at))
      if (is_any(at, {"(", "["})) add(addends({at + 1, next(at) - 1}));
    if (is_any(at, {"+=", "-="})) found.push_back(right_side(at));
    // What follows an expression is an operator, even if it could start one, as & can.
    if (parts.empty() || (!is_head && !is_word(at))) at++;
  }
  return found;
}
