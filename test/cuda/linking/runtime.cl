// The external functions of calls.kir, for opencl. It is also C, so a shared library of it serves cpu and ref.

unsigned hash(unsigned v) { return v * 2654435761U; }

double blend(char a, double b, unsigned short c, float d, long e) {
  return a + b + d + (double)(c + e);
}

char lower(char v, unsigned char by) { return (char)(v - by); }
