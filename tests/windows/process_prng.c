/* Wine 8 lacks bcryptprimitives.dll, without which no module that is written in Rust loads, such as
 * that of safetensors. This is the one function that they take from it. */
#include <windows.h>

BOOLEAN NTAPI SystemFunction036(PVOID buffer, ULONG size); /* RtlGenRandom. */

__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE data, SIZE_T size) {
  return SystemFunction036(data, (ULONG)size);
}
