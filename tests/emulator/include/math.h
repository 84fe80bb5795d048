// Stands in for the C library's header, whose functions intrinsics.hpp has already declared.
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
