// A machine with half of what is needed still gets that half described, since this is the command
// that people try when something is missing.
#include "cli/devices.h"

#include "base/json.h"
#include "hierrt.h"

typedef hier_status (*VersionCall)(int *version, const char **path);

static void add_library_text(Text *out, const char *label, const char *version_label,
                             VersionCall call) {
  int version;
  const char *path;
  if (call(&version, &path) != HIER_OK)
    text_printf(out, "%-7s not found\n", label);
  else
    text_printf(out, "%-7s %s %d.%d, %s\n", label, version_label, version / 1000,
                version % 1000 / 10, path);
}

static void add_gpu_text(Text *out, int number, const hier_gpu_info *gpu) {
  const double kibibyte = 1 << 10;
  const double mebibyte = 1 << 20;
  text_printf(out, "gpu:%d   %s, sm_%d\n", number, gpu->name, gpu->arch);
  text_printf(out,
              "        %d multiprocessors, each with %d threads, %d blocks, %d registers and %.0f "
              "KiB shared\n",
              gpu->multiprocessors, gpu->threads_per_multiprocessor, gpu->blocks_per_multiprocessor,
              gpu->registers_per_multiprocessor, gpu->shared_bytes_per_multiprocessor / kibibyte);
  text_printf(out, "        a block may have %d threads and %.0f KiB shared\n",
              gpu->threads_per_block, gpu->shared_bytes_per_block / kibibyte);
  text_printf(out, "        %.1f GiB of memory at %.0f GB/s, %.0f MiB of L2 cache\n",
              (double)gpu->memory_bytes / mebibyte / kibibyte, gpu->bytes_per_second / 1e9,
              (double)gpu->l2_bytes / mebibyte);
  text_printf(out, "        peak TFLOP/s: %.1f f32, %.1f f64, %.0f 16-bit on tensor cores\n",
              gpu->f32_flops / 1e12, gpu->f64_flops / 1e12, gpu->tensor_16_flops / 1e12);
}

static void add_library_json(Json *json, const char *key, VersionCall call) {
  int version;
  const char *path;
  if (call(&version, &path) != HIER_OK) {
    json_string(json, key, NULL);
    return;
  }
  json_open_object(json, key);
  json_integer(json, "version", version);
  json_string(json, "path", path);
  json_close(json);
}

static void add_gpu_json(Json *json, const hier_gpu_info *gpu) {
  json_open_object(json, NULL);
  json_string(json, "name", gpu->name);
  json_integer(json, "arch", gpu->arch);
  json_integer(json, "multiprocessors", gpu->multiprocessors);
  json_integer(json, "threads_per_multiprocessor", gpu->threads_per_multiprocessor);
  json_integer(json, "blocks_per_multiprocessor", gpu->blocks_per_multiprocessor);
  json_integer(json, "registers_per_multiprocessor", gpu->registers_per_multiprocessor);
  json_integer(json, "shared_bytes_per_multiprocessor", gpu->shared_bytes_per_multiprocessor);
  json_integer(json, "threads_per_block", gpu->threads_per_block);
  json_integer(json, "shared_bytes_per_block", gpu->shared_bytes_per_block);
  json_integer(json, "memory_bytes", gpu->memory_bytes);
  json_integer(json, "l2_bytes", gpu->l2_bytes);
  json_number(json, "bytes_per_second", gpu->bytes_per_second);
  json_number(json, "f32_flops", gpu->f32_flops);
  json_number(json, "f64_flops", gpu->f64_flops);
  json_number(json, "tensor_16_flops", gpu->tensor_16_flops);
  json_close(json);
}

const char *devices_describe(Text *out, bool as_json) {
  Json json = {.out = out};
  int count = 0;
  (void)hier_gpu_count(&count);
  if (as_json) {
    json_open_object(&json, NULL);
    json_open_array(&json, "gpus");
  }
  for (int i = 0; i < count; i++) {
    hier_gpu_info gpu = {.struct_size = sizeof gpu};
    if (hier_get_gpu_info(i, &gpu) != HIER_OK) continue;
    if (as_json)
      add_gpu_json(&json, &gpu);
    else
      add_gpu_text(out, i, &gpu);
  }
  if (as_json) {
    json_close(&json);
    add_library_json(&json, "driver", hier_driver_version);
    add_library_json(&json, "nvrtc", hier_nvrtc_version);
    json_close(&json);
  } else {
    add_library_text(out, "driver", "for CUDA", hier_driver_version);
    add_library_text(out, "NVRTC", "version", hier_nvrtc_version);
  }
  return hier_gpu_ready() == HIER_OK ? NULL : hier_error_message();
}
