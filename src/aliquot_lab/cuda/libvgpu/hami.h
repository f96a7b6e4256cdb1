/* A stand-in for HAMi-core's libvgpu.so. Like the real one, it is preloaded into each process of a container,
 * keeps accounts of its own, and tells the driver nothing. tests/real_parts/test_hami_core.py compares the two.
 */
#pragma once
#include "../libnvml/nvml.h"

/* usage.c: what the container's processes have been charged, in a file that they share. */
void usage_join(void);
uint64_t usage_limit(int device);
uint64_t usage_total(int device);
bool usage_admits(int device, uint64_t bytes);
void usage_add(int device, int64_t bytes);
