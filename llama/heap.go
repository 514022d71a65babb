package llama

// #include <stdlib.h>
// #ifdef __GLIBC__
// #include <malloc.h>
// #include <unistd.h>
// static void trim_heap(void) { malloc_trim(0); }
// // Each arena keeps free memory that no trim gives back, and Go calls the engine from many more threads than there are cores.
// __attribute__((constructor)) static void limit_arenas(void) { mallopt(M_ARENA_MAX, sysconf(_SC_NPROCESSORS_ONLN)); }
// #else
// static void trim_heap(void) {}
// #endif
import "C"

// TrimHeap gives the system back what the engine has freed, which glibc keeps in an arena for each thread.
func TrimHeap() { C.trim_heap() }
