#pragma once
#include <cstdint>

// SPIR-V for `kernel void touch(global int *out, global int *in, ulong4 view, int value) { *out = value; }`.
const uint32_t TOUCH_SPIRV[] = {
    0x07230203, 0x00010000, 0, 13, 0,   // header
    0x00020011, 4,                      // OpCapability Addresses
    0x00020011, 6,                      // OpCapability Kernel
    0x00020011, 11,                     // OpCapability Int64
    0x0003000e, 2, 2,                   // OpMemoryModel Physical64 OpenCL
    0x0005000f, 6, 7, 0x63756f74, 0x68, // OpEntryPoint Kernel %7 "touch"
    0x00020013, 1,                      // %1 = OpTypeVoid
    0x00040015, 2, 32, 0,               // %2 = OpTypeInt 32 0
    0x00040015, 3, 64, 0,               // %3 = OpTypeInt 64 0
    0x00040020, 4, 5, 2,                // %4 = OpTypePointer CrossWorkgroup %2
    0x00040017, 5, 3, 4,                // %5 = OpTypeVector %3 4
    0x00070021, 6, 1, 4, 4, 5, 2,       // %6 = OpTypeFunction %1 %4 %4 %5 %2
    0x00050036, 1, 7, 0, 6,             // %7 = OpFunction %1 None %6
    0x00030037, 4, 8,                   // %8 = OpFunctionParameter %4
    0x00030037, 4, 9,                   // %9 = OpFunctionParameter %4
    0x00030037, 5, 10,                  // %10 = OpFunctionParameter %5
    0x00030037, 2, 11,                  // %11 = OpFunctionParameter %2
    0x000200f8, 12,                     // %12 = OpLabel
    0x0003003e, 8, 11,                  // OpStore %8 %11
    0x000100fd,                         // OpReturn
    0x00010038,                         // OpFunctionEnd
};

// Its third argument: a pointer and its extents, as in a Kokkos View.
struct TouchView {
  const void *data;
  uint64_t extents[3];
};
