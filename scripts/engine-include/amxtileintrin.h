// The engine is compiled with this in front of GCC's header of the same name.
//
// GCC 12 declares that this intrinsic reads only 8 of its 64 bytes, and so optimises the rest of the tiles'
// configuration away. On a CPU with AMX, the first quantized prompt then ends the process with SIGILL.
#include_next <amxtileintrin.h>

#define _tile_loadconfig(config) __asm__ volatile("ldtilecfg %0" : : "m"(*(const char(*)[64])(config)))
