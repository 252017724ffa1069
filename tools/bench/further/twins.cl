// The kernels of this folder written directly in OpenCL C 1.2: the same algorithms, guards and block sizes.
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

kernel void spmv(global const int* starts, global const int* columns, global const float* values,
                 global const float* x, global float* y, int rows) {
  int row = get_global_id(0);
  if (row < rows) {
    float sum = 0.0f;
    for (int j = starts[row], end = starts[row + 1]; j < end; j++) sum += values[j] * x[columns[j]];
    y[row] = sum;
  }
}

kernel void search(global const int* table, global const int* keys, global int* places, int m, int n) {
  int i = get_global_id(0);
  if (i >= n) return;
  int key = keys[i], low = 0, high = m;
  while (low < high) {
    int middle = (low + high) / 2;
    if (table[middle] < key) low = middle + 1;
    else high = middle;
  }
  places[i] = low;
}

#define RATE 0.02f
#define VOLATILITY 0.3f

float normal_cdf(float d) { return 0.5f + 0.5f * erf(d * 0.70710678f); }

kernel void blackscholes(global const float* price, global const float* strike, global const float* years,
                         global float* call, global float* put, int n) {
  int i = get_global_id(0);
  if (i < n) {
    float s = price[i], k = strike[i], t = years[i];
    float spread = VOLATILITY * sqrt(t);
    float d1 = (log(s / k) + (RATE + 0.5f * VOLATILITY * VOLATILITY) * t) / spread;
    float n1 = normal_cdf(d1), n2 = normal_cdf(d1 - spread);
    float discounted = k * exp(-RATE * t);
    call[i] = s * n1 - discounted * n2;
    put[i] = discounted * (1.0f - n2) - s * (1.0f - n1);
  }
}

kernel void haversine(double latitude, double longitude, global const double* places, global double* distance, int n) {
  int i = get_global_id(0);
  if (i < n) {
    double north = sin(0.5 * (places[2 * i] - latitude)), east = sin(0.5 * (places[2 * i + 1] - longitude));
    distance[i] = 12742.0 * asin(sqrt(north * north + cos(latitude) * cos(places[2 * i]) * east * east));
  }
}

kernel void blur(global const uchar* image, global const int* weights, global uchar* result, int h, int w) {
  int col = get_global_id(0), row = get_global_id(1);
  if (col >= w || row >= h) return;
  int sum = 0;
  for (int dy = -2; dy < 3; dy++) {
    for (int dx = -2; dx < 3; dx++) {
      sum += weights[(dy + 2) * 5 + dx + 2] * image[clamp(row + dy, 0, h - 1) * w + clamp(col + dx, 0, w - 1)];
    }
  }
  result[row * w + col] = min(sum >> 8, 255);
}

kernel void median(global const ushort* image, global ushort* result, int h, int w) {
  int col = get_global_id(0), row = get_global_id(1);
  if (col >= w || row >= h) return;
  ushort window[9];
  for (int k = 0; k < 9; k++) {
    ushort value = image[clamp(row + k / 3 - 1, 0, h - 1) * w + clamp(col + k % 3 - 1, 0, w - 1)];
    int at = k;
    for (; at > 0 && window[at - 1] > value; at--) window[at] = window[at - 1];
    window[at] = value;
  }
  result[row * w + col] = window[4];
}

kernel void hash(global const ulong* keys, global const int* targets, global ulong* hashes, int n) {
  int i = get_global_id(0);
  if (i < n) {
    ulong h = keys[i];
    for (int r = 0; r < 4; r++) {
      h = (h ^ (h >> 30)) * 0xBF58476D1CE4E5B9ul;
      h = (h ^ (h >> 27)) * 0x94D049BB133111EBul;
    }
    hashes[targets[i]] = h ^ (h >> 31);
  }
}

kernel void heat(global const double* now, global double* next, int d, int h, int w) {
  int x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
  if (x >= w || y >= h || z >= d) return;
  int i = (z * h + y) * w + x;
  double here = now[i];
  if (x == 0 || y == 0 || z == 0 || x == w - 1 || y == h - 1 || z == d - 1) {
    next[i] = here;
  } else {
    double around = now[i - 1] + now[i + 1] + now[i - w] + now[i + w] + now[i - h * w] + now[i + h * w];
    next[i] = here + 0.125 * (around - 6.0 * here);
  }
}

// OpenCL 1.2 has no warps, so the 32 threads of a row add up in local memory.
kernel void gemv(global const float* a, global const float* x, global float* y, int m, int n) {
  local float part[128];
  int t = get_local_id(0), lane = t % 32, row = get_group_id(0) * 4 + t / 32;
  float sum = 0.0f;
  if (row < m) {
    for (int j = lane; j < n; j += 32) sum = fma(a[row * n + j], x[j], sum);
  }
  part[t] = sum;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int s = 16; s > 0; s >>= 1) {
    if (lane < s) part[t] += part[t + s];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  if (lane == 0 && row < m) y[row] = part[t];
}

kernel void kmeans(global const float* points, global const float* centres, global int* nearest, global int* members,
                   int features, int n, int clusters) {
  int i = get_global_id(0);
  if (i >= n) return;
  int best = 0;
  float best_distance = INFINITY;
  for (int k = 0; k < clusters; k++) {
    float distance = 0.0f;
    for (int f = 0; f < features; f++) {
      float d = points[f * n + i] - centres[k * features + f];
      distance = fma(d, d, distance);
    }
    if (distance < best_distance) best_distance = distance, best = k;
  }
  nearest[i] = best;
  atomic_add(&members[best], 1);
}

kernel void bitonic(global const uint* keys, global uint* sorted) {
  local uint run[256];
  int t = get_local_id(0);
  run[t] = keys[get_global_id(0)];
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int size = 2; size <= 256; size *= 2) {
    for (int stride = size / 2; stride > 0; stride /= 2) {
      int partner = t ^ stride;
      if (partner > t) {
        uint mine = run[t], theirs = run[partner];
        if ((mine > theirs) == ((t & size) == 0)) run[t] = theirs, run[partner] = mine;
      }
      barrier(CLK_LOCAL_MEM_FENCE);
    }
  }
  sorted[get_global_id(0)] = run[t];
}

kernel void gemm(float alpha, float beta, global const float* a, global const float* b, global float* c,
                 int m, int depth, int n) {
  int col = get_global_id(0), row = get_global_id(1);
  if (row < m && col < n) {
    float sum = 0.0f;
    for (int k = 0; k < depth; k++) sum += a[row * depth + k] * b[k * n + col];
    c[row * n + col] = alpha * sum + beta * c[row * n + col];
  }
}

kernel void grey(global const uchar* rgb, global uchar* luma, int n) {
  int i = get_global_id(0);
  if (i < n) luma[i] = (77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2]) >> 8;
}
