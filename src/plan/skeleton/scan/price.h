// The price of a way to run a scan, which need not be the group's own.
#ifndef PLAN_SCAN_PRICE_H
#define PLAN_SCAN_PRICE_H

#include "plan/skeleton/rows/price.h"
#include "plan/skeleton/scan/scan.h"

typedef struct {
  RowPricer rows;
  const ScanPlan *scan;
  Pattern pattern;
} ScanPricer;

ScanPricer scan_pricer_create(const Pricer *pricer, const ScanPlan *scan);
Demand scan_demand(const ScanPricer *pricer, RowCandidate candidate);

#endif
