// What a hier_call is. hier_run() makes one too, which lasts for that run.
#ifndef API_CALL_H
#define API_CALL_H

#include "api/binding.h"
#include "api/variants.h"

struct hier_call {
  Arena arena;
  hier_kernel *kernel;
  Binding binding;        // on a GPU, the views of host arrays are those of their copies
  const Variant *variant; // null if the interpreter runs it
  Invocation invocation;
  Prepared *prepared;
  const Variant *prepared_variant; // which `variant` replaces if a stream needs smaller clusters
  void *fitted_stream;             // the last one that was found to hold the variant's clusters
};

#endif
