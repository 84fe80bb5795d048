// The engines. Each builds the one kernel of a contraction that was planned for its unit.
#ifndef CODEGEN_CONTRACT_ENGINES_H
#define CODEGEN_CONTRACT_ENGINES_H

#include "codegen/tile/lower.h"

void simt_lower(const Lowering *lowering);
void mma_lower(const Lowering *lowering);
void wgmma_lower(const Lowering *lowering);

#endif
