// Hands a contraction to the engine that it was planned for.
#include "plan/skeleton/contract/contract.h"
#include "codegen/skeleton/contract/engines.h"

void contract_lower(const Lowering *lowering) {
  switch (lowering->group->contract->unit) {
  case UNIT_SIMT: simt_lower(lowering); return;
  case UNIT_MMA: mma_lower(lowering); return;
  case UNIT_WGMMA: wgmma_lower(lowering); return;
  }
}
