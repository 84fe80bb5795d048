// Chooses names. A user's name is kept unless C, C++, CUDA, a macro in the headers that nvcc
// includes, or the generated code itself has a use for it; then it gains an underscore. A name that
// is already visible gains a number.
#include <assert.h>
#include <string.h>

#include "codegen/cuda/printer.h"

// Each list has a space at both ends, so that a word is found with one search.
static const char KEYWORDS[] =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t"
    " char32_t class co_await co_return co_yield compl complex concept const const_cast consteval"
    " constexpr constinit continue decltype default defined delete do double dynamic_cast else enum"
    " explicit export extern false float for friend goto if imaginary inline int long main mutable"
    " namespace new noexcept noreturn not not_eq nullptr operator or or_eq private protected public"
    " register reinterpret_cast requires restrict return short signed sizeof static static_assert"
    " static_cast struct switch template this thread_local throw true try typedef typeid typename"
    " typeof typeof_unqual union unsigned using virtual void volatile wchar_t while xor xor_eq ";

static const char BUILT_INS[] =
    " blockDim blockIdx dim3 gridDim threadIdx warpSize size_t int8_t int16_t int32_t int64_t"
    " uint8_t uint16_t uint32_t uint64_t min max isinf isnan ";

// These are called with and without a final `f`.
static const char MATHEMATICS[] =
    " acos asin atan atan2 cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 fabs floor fma fmax"
    " fmin fmod hypot log log10 log1p log2 pow rint rsqrt sin sinh sqrt tan tanh trunc ";

static const char MACROS[] =
    " BUFSIZ BYTE_ORDER CLOCKS_PER_SEC DOMAIN EOF FD_SETSIZE HUGE INFINITY L_ctermid L_cuserid"
    " L_tmpnam MAXFLOAT MAX_CANON MAX_INPUT M_1_PI M_2_PI M_2_SQRTPI M_E M_LN10 M_LN2 M_LOG10E"
    " M_LOG2E M_PI M_PI_2 M_PI_4 M_SQRT1_2 M_SQRT2 NAN NDEBUG NFDBITS NULL NZERO OVERFLOW PIPE_BUF"
    " PLOSS P_tmpdir SING TLOSS UNDERFLOW WCONTINUED WEXITED WNOHANG WNOWAIT WSTOPPED WUNTRACED"
    " errno linux math_errhandling stderr stdin stdout unix ";

static const char *const MACRO_PREFIXES[] = {
    "hd_",   "HD_",   "cuda",   "CUDA",  "CU_",  "CUB_",     "NV_",     "ADJ_",  "CLOCK_",
    "EXIT_", "FP_",   "HUGE_",  "MATH_", "MOD_", "NL_",      "RENAME_", "SEEK_", "SNAN",
    "STA_",  "TIME_", "TIMER_", "FLT_",  "DBL_", "PTHREAD_", "atomic",
};
static const char *const MACRO_SUFFIXES[] = {"_MAX", "_MIN", "_WIDTH", "_BIT", "_ENDIAN"};

// The `length` first characters of the word.
static bool is_among(const char *words, const char *word, size_t length) {
  for (const char *at = words; length && (at = strchr(at, *word)); at++)
    if (at[-1] == ' ' && !strncmp(at, word, length) && at[length] == ' ') return true;
  return false;
}

// <math.h> has each of its constants again for every float type: M_PIf, M_PIl, M_PIf64x.
static bool is_macro(const char *name) {
  size_t length = strlen(name);
  if (is_among(MACROS, name, strncmp(name, "M_", 2) ? length : strcspn(name, "fl"))) return true;
  for (int i = 0; i < COUNT_OF(MACRO_SUFFIXES); i++) {
    size_t suffix = strlen(MACRO_SUFFIXES[i]);
    if (length > suffix + 1 && text_equal(name + length - suffix, MACRO_SUFFIXES[i])) return true;
  }
  return false;
}

static bool has_reserved_prefix(const char *name) {
  for (int i = 0; i < COUNT_OF(MACRO_PREFIXES); i++)
    if (!strncmp(name, MACRO_PREFIXES[i], strlen(MACRO_PREFIXES[i]))) return true;
  return *name == '_' || (*name >= '0' && *name <= '9');
}

static bool is_reserved(const char *name) {
  size_t length = strlen(name);
  return is_among(KEYWORDS, name, length) || is_among(BUILT_INS, name, length) ||
         is_among(MATHEMATICS, name, length) ||
         (name[length - 1] == 'f' && is_among(MATHEMATICS, name, length - 1)) || is_macro(name);
}

static const char *legal_name(Arena *arena, const char *preferred) {
  if (!preferred || !*preferred) return "value";
  const char *name = text_as_identifier(arena, preferred);
  const char *legal = name;
  if (has_reserved_prefix(legal)) legal = text_format(arena, *name == '_' ? "v%s" : "v_%s", name);
  return is_reserved(legal) ? text_format(arena, "%s_", legal) : legal;
}

void names_reserve(Printer *printer, const char *name) {
  // Each name keeps the last number that was added to it, so a thousand namesakes cost no more.
  table_put_name(&printer->names.taken, name, NEW(printer->arena, int));
  LIST_PUSH(printer->arena, &printer->names.order, name);
}

static const char *numbered(Arena *arena, const char *name, int number) {
  char last = name[strlen(name) - 1];
  return text_format(arena, last >= '0' && last <= '9' ? "%s_%d" : "%s%d", name, number + 1);
}

const char *names_claim(Printer *printer, const char *preferred) {
  const Table *taken = &printer->names.taken;
  const char *base = legal_name(printer->arena, printer->is_anonymous ? NULL : preferred),
             *name = base;
  int *last = table_get_name(taken, base);
  while (last && *last && !table_get_name(taken, numbered(printer->arena, base, *last))) --*last;
  while (last && (table_get_name(taken, name) || is_reserved(name) || has_reserved_prefix(name))) {
    name = numbered(printer->arena, base, ++*last);
    if (has_reserved_prefix(name)) name = text_format(printer->arena, "v_%s", name);
  }
  names_reserve(printer, name);
  return name;
}

void names_release(Printer *printer, int mark) {
  Names *names = &printer->names;
  while (names->order.count > mark)
    table_put_name(&names->taken, names->order.items[--names->order.count], NULL);
}

Printer printer_create(Text *out) {
  Arena *arena = out->arena;
  return (Printer){arena, out, .names = {.taken = {.arena = arena}}, .codes = {.arena = arena}};
}

void printer_bind(Printer *printer, const void *thing, Code code) {
  table_put_pointer(&printer->codes, thing, arena_copy(printer->arena, &code, 1, sizeof code));
}

const char *printer_name(Printer *printer, const void *thing, const char *preferred, Type type) {
  const char *name = names_claim(printer, preferred);
  printer_bind(printer, thing, code_primary(name, type));
  return name;
}

Code printer_code(const Printer *printer, const void *thing) {
  const Code *code = table_get_pointer(&printer->codes, thing);
  assert(code && "something is printed before it has a name");
  return *code;
}
