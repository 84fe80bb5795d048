// A launch list as bytes, so that a later process can run a call without planning it. An image is
// no file format: only the very build that wrote it may read it, and only for the same Program.
#ifndef IR_LAUNCH_IMAGE_H
#define IR_LAUNCH_IMAGE_H

#include "ir/launch.h"

// Appends the image. It returns false for the rare list that has none: one with a size that is no
// polynomial.
bool launch_image_write(const LaunchList *list, const Program *program, Text *out);

// The Polys of the result can be evaluated, and nothing else.
const LaunchList *launch_image_read(Arena *arena, const Program *program, const char *bytes,
                                    size_t length);

#endif
