// The names in a schedule: whether a plan has them, and who could have made those that it lacks.
#ifndef PLAN_NAMES_H
#define PLAN_NAMES_H

#include "plan/schedule/pins.h"

typedef LIST(const char *) Names;

// Adds to the last error the name that was probably meant, or else the choices.
void names_suggest(Diagnostics *diagnostics, const char *name, const Names *names,
                   const char *plural);

typedef enum { MENTION_STATEMENT, MENTION_INDEX, MENTION_ARRAY } MentionKind;

// Told from a name's form alone: given the user's `C`, `i` and `j`, the compiler could make
// `C_sum`, `i_j` and `j2`, and nobody `D` or `jj`.
typedef enum { AUTHOR_USER, AUTHOR_COMPILER, AUTHOR_NOBODY } Author;

typedef struct {
  MentionKind kind;
  const char *name;
  Author author;
} Mention;
typedef LIST(Mention) MentionList;

// The names that a program declares.
typedef struct Vocabulary Vocabulary;
const Vocabulary *vocabulary_create(Arena *arena, const Program *program);

// The line's target, and then the indices and arrays in its directives, which must be well formed.
MentionList vocabulary_mentions(const Vocabulary *vocabulary, const ScheduleLine *line);
// Whether any of them is nobody's.
bool vocabulary_finds_mistake(const Vocabulary *vocabulary, const ScheduleLine *line);

#endif
