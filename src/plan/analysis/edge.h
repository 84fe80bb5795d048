// Edge rules: subscripts that stay inside an array by wrapping round, clamping or mirroring, as
// periodic, replicated and reflected boundaries do. Away from the ends such a subscript is affine,
// so its reads can share a window like any stencil's.
#ifndef PLAN_EDGE_H
#define PLAN_EDGE_H

#include "plan/ir/term.h"

// A subscript that runs further than this past the ends mostly lies there, as a broadcast's does.
enum { WIDEST_HALO = 256 };

// A mirror reflects once, so it reaches size - 1 beyond each end.
typedef enum { EDGE_NONE, EDGE_WRAP, EDGE_CLAMP, EDGE_MIRROR } Edge;

// Finds the rule of a subscript into a dimension of `size`, and replaces it by what the rule is
// applied to. Wherever the subscript was in bounds, edge_apply() gives it back.
Edge edge_remove(const Poly **subscript, const Poly *size);
const Poly *edge_apply(Edge edge, const Poly *subscript, const Poly *size);

// How much more than `size` a subscript spans before it wraps, if it starts below 0; or null.
const Poly *wrap_halo(const Poly *subscript, const Poly *size);
// What `?? mirror` is applied to, in the form with a remainder that holds at any distance; or null.
const Poly *far_mirror_operand(const Poly *subscript, const Poly *size);

// The read as it is away from the ends.
const Term *read_without_edges(const Term *read);

#endif
