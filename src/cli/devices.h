// --devices: the GPUs, the driver and NVRTC.
#ifndef CLI_DEVICES_H
#define CLI_DEVICES_H

#include "base/text.h"

// Appends whatever was found. Returns null, or why no kernel can run on a GPU.
const char *devices_describe(Text *out, bool as_json);

#endif
