// The kernels of this folder written directly in CUDA C++: the same algorithms, guards and block sizes. Each takes its
// kernel's parameters and then its sizes. They are built with --fmad=false, but nbody with --use_fast_math.

extern "C" {

__global__ void saxpy(float a, const float* __restrict__ x, float* __restrict__ y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = fmaf(a, x[i], y[i]);
}

__global__ void reduce(const float* __restrict__ x, float* __restrict__ sums, int n) {
  __shared__ float part[256];
  int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
  part[t] = i < n ? x[i] : 0.0f;
  __syncthreads();
  for (int s = 128; s > 0; s >>= 1) {
    if (t < s) part[t] += part[t + s];
    __syncthreads();
  }
  if (t == 0) sums[blockIdx.x] = part[0];
}

__global__ void scan(const int* __restrict__ x, int* __restrict__ y, int n) {
  __shared__ int buf[256];
  int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
  buf[t] = i < n ? x[i] : 0;
  __syncthreads();
  for (int s = 1; s < 256; s <<= 1) {
    int below = t >= s ? buf[t - s] : 0;
    __syncthreads();
    buf[t] += below;
    __syncthreads();
  }
  if (i < n) y[i] = buf[t];
}

__global__ void transpose(const float* __restrict__ x, float* __restrict__ y, int h, int w) {
  __shared__ float tile[16][17];
  int tx = threadIdx.x, ty = threadIdx.y;
  int x0 = blockIdx.x * 16, y0 = blockIdx.y * 16;
  if (y0 + ty < h && x0 + tx < w) tile[ty][tx] = x[(y0 + ty) * w + x0 + tx];
  __syncthreads();
  if (x0 + ty < w && y0 + tx < h) y[(x0 + ty) * h + y0 + tx] = tile[tx][ty];
}

__global__ void matmul(const float* __restrict__ a, const float* __restrict__ b, float* __restrict__ c, int m, int k,
                       int n) {
  __shared__ float tile_a[16][16], tile_b[16][16];
  int tx = threadIdx.x, ty = threadIdx.y;
  int col = blockIdx.x * blockDim.x + tx, row = blockIdx.y * blockDim.y + ty;
  float acc = 0.0f;
  for (int k0 = 0; k0 < k; k0 += 16) {
    tile_a[ty][tx] = row < m && k0 + tx < k ? a[row * k + k0 + tx] : 0.0f;
    tile_b[ty][tx] = k0 + ty < k && col < n ? b[(k0 + ty) * n + col] : 0.0f;
    __syncthreads();
    for (int j = 0; j < 16; j++) acc = fmaf(tile_a[ty][j], tile_b[j][tx], acc);
    __syncthreads();
  }
  if (row < m && col < n) c[row * n + col] = acc;
}

__global__ void stencil(const float* __restrict__ x, float* __restrict__ y, int h, int w) {
  int col = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
  if (col > 0 && row > 0 && col < w - 1 && row < h - 1) {
    int i = row * w + col;
    y[i] = 0.2f * (x[i] + x[i - 1] + x[i + 1] + x[i - w] + x[i + w]);
  }
}

__global__ void softmax(const float* __restrict__ x, float* __restrict__ y, int /*rows*/, int cols) {
  __shared__ float part[64];
  int t = threadIdx.x, base = blockIdx.x * cols;
  float peak = -__int_as_float(0x7F800000);
  for (int j = t; j < cols; j += 64) peak = fmaxf(peak, x[base + j]);
  part[t] = peak;
  __syncthreads();
  for (int s = 32; s > 0; s >>= 1) {
    if (t < s) part[t] = fmaxf(part[t], part[t + s]);
    __syncthreads();
  }
  peak = part[0];
  __syncthreads();
  float sum = 0.0f;
  for (int j = t; j < cols; j += 64) {
    float e = expf(x[base + j] - peak);
    y[base + j] = e;
    sum += e;
  }
  part[t] = sum;
  __syncthreads();
  for (int s = 32; s > 0; s >>= 1) {
    if (t < s) part[t] += part[t + s];
    __syncthreads();
  }
  float scale = 1.0f / part[0];
  for (int j = t; j < cols; j += 64) y[base + j] *= scale;
}

__global__ void mandelbrot(int* __restrict__ steps, int n) {
  int col = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
  if (col >= n || row >= n) return;
  float cr = -2.0f + 3.0f * col / n, ci = -1.5f + 3.0f * row / n, zr = 0.0f, zi = 0.0f;
  int k = 0;
  while (k < 256 && zr * zr + zi * zi <= 4.0f) {
    float next = zr * zr - zi * zi + cr;
    zi = 2.0f * zr * zi + ci;
    zr = next;
    k++;
  }
  steps[row * n + col] = k;
}

__global__ void nbody(const float* __restrict__ bodies, float* __restrict__ pull, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float x = bodies[i], y = bodies[n + i], z = bodies[2 * n + i], ax = 0.0f, ay = 0.0f, az = 0.0f;
  for (int j = 0; j < n; j++) {
    float dx = bodies[j] - x, dy = bodies[n + j] - y, dz = bodies[2 * n + j] - z;
    float r = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f);
    float s = bodies[3 * n + j] * r * r * r;
    ax += dx * s, ay += dy * s, az += dz * s;
  }
  pull[i] = ax, pull[n + i] = ay, pull[2 * n + i] = az;
}

__global__ void histogram(const int* __restrict__ x, int* __restrict__ bins, int n) {
  __shared__ int mine[256];
  int t = threadIdx.x;
  mine[t] = 0;
  __syncthreads();
  for (int i = blockIdx.x * blockDim.x + t; i < n; i += gridDim.x * blockDim.x) atomicAdd(&mine[x[i] & 255], 1);
  __syncthreads();
  atomicAdd(&bins[t], mine[t]);
}
}
