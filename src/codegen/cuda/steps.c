// A launch list's steps in CUDA: as a launcher queues them, or plainly, for a person to copy.
#include <string.h>

#include "codegen/cuda/printer.h"
#include "plan/sizes/size_class.h"

// ---- Arguments ----

static const char *braced_numbers(Printer *printer, const int *numbers, int count) {
  Text text = {.arena = printer->arena};
  for (int i = 0; i < count; i++) text_printf(&text, "%s%d", i ? ", " : "", numbers[i]);
  return text_format(printer->arena, "{%s}", text_string(&text));
}

static int block_rank(const Launch *launch) {
  int rank = 3;
  while (rank > 1 && launch->block[rank - 1] == 1) rank--;
  return rank;
}

const char *cuda_block_text(Printer *printer, const Launch *launch) {
  return text_format(printer->arena, "%s, %d",
                     braced_numbers(printer, launch->block, block_rank(launch)),
                     launch->shared_bytes);
}

static const char *address_text(Printer *printer, Address address) {
  const char *base = address.array ? printer_code(printer, address.array).text : "scratch";
  if (!address.offset || poly_equals_int(address.offset, 0)) return base;
  return text_format(
      printer->arena, "(char *)%s + %s", base,
      code_operand(printer->arena, cuda_host_index(printer, address.offset), BINDS_PRODUCT));
}

static const char *typed_address(Printer *printer, const Memory *memory) {
  Address address = memory->address;
  const char *text = address_text(printer, address);
  bool is_start = poly_equals_int(address.offset, 0);
  if (is_start && address.array && address.array->type == memory->type) return text;
  return text_format(printer->arena, is_start ? "(%s *)%s" : "(%s *)(%s)", cuda_type(memory->type),
                     text);
}

// Buffers whose lifetimes do not meet may have one address.
static const char *buffer_key(Printer *printer, const Memory *memory) {
  return text_format(printer->arena, "%s %s", memory->name, typed_address(printer, memory));
}

static const char *plain_pointer(Printer *printer, const Memory *memory) {
  const char *name = table_get_name(&printer->buffers, buffer_key(printer, memory));
  return name ? name : typed_address(printer, memory);
}

static const char *braced(Printer *printer, const Poly *const *polys, int count) {
  Text text = {.arena = printer->arena};
  for (int i = 0; i < count; i++)
    text_printf(&text, "%s%s", i ? ", " : "", cuda_host_index(printer, polys[i]).text);
  return text_format(printer->arena, "{%s}", text_string(&text));
}

static void print_attempt(Printer *printer, const char *call, bool is_last) {
  print_line(printer, is_last ? "return %s;" : "if (int error = %s) return error;", call);
}

static const char *print_tensor_map(Printer *printer, const TensorMap *map, const char *preferred,
                                    bool is_plain) {
  const char *name = names_claim(printer, preferred);
  print_line(printer, "auto %s = hd_blank_tensor_map();", name);
  const char *call = text_format(
      printer->arena, "hd_encode_tensor_map(&%s, %s, %d, %d, %s, %s, %s, %s, %d%s)", name,
      address_text(printer, map->base), type_bytes(map->type), map->rank,
      braced(printer, map->dims, map->rank), braced(printer, map->strides + 1, map->rank - 1),
      braced_numbers(printer, map->box, map->rank), braced_numbers(printer, map->steps, map->rank),
      map->swizzle_bytes, map->rounds_to_tf32 ? ", true" : "");
  if (is_plain)
    print_line(printer, "%s;", call);
  else
    print_attempt(printer, call, false);
  return name;
}

static const char *argument_text(Printer *printer, const Parameter *parameter, bool is_plain) {
  const LaunchArgument *argument = &parameter->argument;
  switch (argument->kind) {
  case ARGUMENT_POINTER:
    return is_plain ? plain_pointer(printer, parameter->memory)
                    : address_text(printer, argument->pointer);
  case ARGUMENT_INDEX: return cuda_host_index(printer, argument->index.value).text;
  case ARGUMENT_DIVISOR:
    return text_format(printer->arena, "hd_make_divisor(%s)",
                       cuda_host_index(printer, argument->divisor).text);
  case ARGUMENT_SCALAR: return printer_code(printer, argument->scalar).text;
  case ARGUMENT_TENSOR_MAP:
    return print_tensor_map(printer, argument->tensor_map, parameter->name, is_plain);
  case ARGUMENT_FAULT: break;
  }
  return "fault";
}

static const char *grid_text(Printer *printer, const Launch *launch) {
  int rank = 3;
  while (rank > 1 && poly_equals_int(launch->grid[rank - 1], 1)) rank--;
  return braced(printer, launch->grid, rank);
}

static const char *constant_copy_text(Printer *printer, const Listing *listing, const Step *step,
                                      const char *stream) {
  return text_format(printer->arena,
                     "cudaMemcpyToSymbolAsync(%s, %s, %d, 0, cudaMemcpyDeviceToDevice, %s)",
                     (const char *)table_get_name(&listing->constant_names, step->constant.name),
                     address_text(printer, step->constant.from), step->constant.bytes, stream);
}

// Returns the mark to release its counter's name with.
static int open_loop(Printer *printer, const Step *step) {
  int mark = printer->names.order.count;
  Code start = cuda_host_index(printer, step->loop.start),
       end = cuda_host_index(printer, step->loop.end);
  const char *name = printer_name(printer, step->loop.var, step->loop.var->name, TYPE_I64);
  print_line(printer, "for (long long %s = %s; %s < %s; %s++) {", name, start.text, name,
             code_operand(printer->arena, end, BINDS_SUM), name);
  printer->depth++;
  return mark;
}

// ---- In a launcher ----

static const char *launch_text(Printer *printer, const Listing *listing, const Launch *launch) {
  const Kernel *kernel = listing->module->kernels.items[launch->number];
  Text text = {.arena = printer->arena};
  text_printf(&text, "hd_launch%s(%s, %s, %s, queue",
              launch->is_cooperative ? "_together"
              : launch->is_dependent ? "<true>"
                                     : "",
              listing->kernel_names[launch->number], grid_text(printer, launch),
              cuda_block_text(printer, launch));
  for (int i = 0; i < kernel->parameters.count; i++)
    text_printf(&text, ", %s", argument_text(printer, &kernel->parameters.items[i], false));
  text_add(&text, ")");
  return text_string(&text);
}

static void print_steps(Printer *printer, const Listing *listing, const StepList *steps,
                        bool returns);

static void print_loop(Printer *printer, const Listing *listing, const Step *step) {
  int mark = open_loop(printer, step);
  print_steps(printer, listing, &step->loop.body, false);
  print_close(printer);
  names_release(printer, mark);
}

static void print_step(Printer *printer, const Listing *listing, const Step *step, bool is_last) {
  const char *call = NULL;
  switch (step->kind) {
  case STEP_LAUNCH: call = launch_text(printer, listing, &step->launch); break;
  case STEP_ZERO:
    call =
        text_format(printer->arena, "hd_zero(%s, %s, stream)", address_text(printer, step->zero.at),
                    cuda_host_index(printer, step->zero.bytes).text);
    break;
  case STEP_SET_CONSTANT:
    call = constant_copy_text(printer, listing, step, "(cudaStream_t)stream");
    break;
  case STEP_LOOP: print_loop(printer, listing, step); return;
  }
  print_attempt(printer, call, is_last);
}

static void print_steps(Printer *printer, const Listing *listing, const StepList *steps,
                        bool returns) {
  for (int i = 0; i < steps->count; i++)
    print_step(printer, listing, steps->items[i], returns && i == steps->count - 1);
  if (returns && (!steps->count || steps->items[steps->count - 1]->kind == STEP_LOOP))
    print_line(printer, "return cudaSuccess;");
}

void cuda_print_steps(Printer *printer, const Listing *listing) {
  const LaunchList *list = &listing->module->launches;
  if (list->kernel_count) print_line(printer, "auto queue = hd_make_queue(stream);");
  print_steps(printer, listing, &list->steps, true);
}

// ---- Plainly ----

// `{x}` becomes `x`, and `{x, y}` becomes `dim3(x, y)`.
static const char *as_dim3(Arena *arena, const char *list) {
  int length = (int)strlen(list) - 2;
  return text_format(arena, strchr(list, ',') ? "dim3(%.*s)" : "%.*s", length, list + 1);
}

// A long call breaks before its arguments, which keeps `<<<grid, block>>>` together.
static void print_call(Printer *printer, const char *head, const char *arguments) {
  if (2 * (size_t)printer->depth + strlen(head) + strlen(arguments) + 2 <= LINE_WIDTH) {
    print_line(printer, "%s%s);", head, arguments);
    return;
  }
  print_line(printer, "%s", head);
  printer->depth += 2;
  print_line(printer, "%s);", arguments);
  printer->depth -= 2;
}

static void print_plain_launch(Printer *printer, const Listing *listing, const Launch *launch) {
  Arena *arena = printer->arena;
  const Kernel *kernel = listing->module->kernels.items[launch->number];
  const char *name = listing->kernel_names[launch->number];
  Text arguments = {.arena = arena};
  for (int i = 0; i < kernel->parameters.count; i++)
    text_printf(&arguments, "%s%s", i ? ", " : "",
                argument_text(printer, &kernel->parameters.items[i], true));
  if (launch->shared_bytes > STATIC_SHARED_LIMIT)
    print_line(
        printer,
        "cudaFuncSetAttribute((const void *)%s, cudaFuncAttributeMaxDynamicSharedMemorySize, %d);",
        name, launch->shared_bytes);
  if (launch->is_cooperative)
    print_comment(printer,
                  "These blocks wait for each other, so the GPU must hold them all at once.");
  const char *head =
      text_format(arena, "%s<<<%s, %s%s>>>(", name, as_dim3(arena, grid_text(printer, launch)),
                  as_dim3(arena, braced_numbers(printer, launch->block, block_rank(launch))),
                  launch->shared_bytes ? text_format(arena, ", %d", launch->shared_bytes) : "");
  print_call(printer, head, text_string(&arguments));
}

static void print_plain_steps(Printer *printer, const Listing *listing, const StepList *steps);

static void print_plain_step(Printer *printer, const Listing *listing, const Step *step) {
  switch (step->kind) {
  case STEP_LAUNCH: print_plain_launch(printer, listing, &step->launch); return;
  case STEP_ZERO:
    print_line(printer, "cudaMemsetAsync(%s, 0, %s, 0);", address_text(printer, step->zero.at),
               cuda_host_index(printer, step->zero.bytes).text);
    return;
  case STEP_SET_CONSTANT:
    print_line(printer, "%s;", constant_copy_text(printer, listing, step, "0"));
    return;
  case STEP_LOOP: break;
  }
  int mark = open_loop(printer, step);
  print_plain_steps(printer, listing, &step->loop.body);
  print_close(printer);
  names_release(printer, mark);
}

static void print_plain_steps(Printer *printer, const Listing *listing, const StepList *steps) {
  for (int i = 0; i < steps->count; i++) print_plain_step(printer, listing, steps->items[i]);
}

// A buffer that moves with a loop's counter has no one place to name.
static void name_buffers(Printer *printer, const Kernel *kernel) {
  for (int i = 0; i < kernel->parameters.count; i++) {
    const Memory *memory = kernel->parameters.items[i].memory;
    if (!memory || memory->address.array || !poly_is_steady(memory->address.offset)) continue;
    const char *key = buffer_key(printer, memory);
    if (table_get_name(&printer->buffers, key)) continue;
    const char *name = names_claim(printer, memory->name);
    print_line(printer, "auto *%s = %s;", name, typed_address(printer, memory));
    table_put_name(&printer->buffers, key, name);
  }
}

void cuda_print_plain_steps(Printer *printer, const Listing *listing) {
  printer->buffers = (Table){.arena = printer->arena};
  for (int i = 0; i < listing->module->kernels.count; i++)
    name_buffers(printer, listing->module->kernels.items[i]);
  print_plain_steps(printer, listing, &listing->module->launches.steps);
}
