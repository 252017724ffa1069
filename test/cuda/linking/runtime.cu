// The external functions of calls.kir, for cuda.

extern "C" __device__ unsigned hash(unsigned v) { return v * 2654435761U; }

extern "C" __device__ double blend(signed char a, double b, unsigned short c, float d, long e) {
  return a + b + d + (double)(c + e);
}

extern "C" __device__ signed char lower(signed char v, unsigned char by) { return (signed char)(v - by); }
