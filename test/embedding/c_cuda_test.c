/* The C API on a caller's CUDA memory and stream, with code that was compiled ahead of time. It runs on the stand-in
 * driver. Its argument is a manifest of gather.kir whose cubin that driver linked, as it runs no other. */
#include <cuda.h>

#include "check.h"
#include "gather_cubin.h"
#include "gather_ptx.h"

int stand_in_take_violations(void);

static const int64_t two = 2, three = 3, backwards = -1;

static void* as_handle(CUdeviceptr address) { return (void*)(uintptr_t)address; }

static void test_own_memory_and_stream(const kernsmith_device* device, const kernsmith_kernel* gather) {
  /* The table, the indices, and room for the result. */
  int32_t values[] = {5, 6, 7, 0, 0, 2, 0, 0, 0, 0};
  CUdeviceptr memory = 0;
  CUstream own = NULL;
  CHECK(cuMemAlloc(&memory, sizeof values) == CUDA_SUCCESS);
  CHECK(cuStreamCreate(&own, CU_STREAM_NON_BLOCKING) == CUDA_SUCCESS);

  kernsmith_buffer *table = NULL, *at = NULL, *y = NULL;
  kernsmith_stream* stream = NULL;
  const kernsmith_layout pair = {KERNSMITH_I32, 1, &two, NULL}, reversed = {KERNSMITH_I32, 1, &three, &backwards};
  OK(kernsmith_buffer_wrap(device, &reversed, as_handle(memory + 8), &table));
  OK(kernsmith_buffer_wrap(device, &pair, as_handle(memory + 16), &at));
  OK(kernsmith_buffer_wrap(device, &pair, as_handle(memory + 32), &y));
  OK(kernsmith_stream_wrap(device, own, &stream));

  /* Only the stream's order puts the launch between the two copies. */
  const kernsmith_argument arguments[] = {kernsmith_integer_argument(2), kernsmith_buffer_argument(table),
                                          kernsmith_buffer_argument(at), kernsmith_buffer_argument(y)};
  CHECK(cuMemcpyHtoDAsync(memory, values, sizeof values, own) == CUDA_SUCCESS);
  OK(kernsmith_kernel_launch(gather, arguments, 4, NULL, stream));
  CHECK(cuMemcpyDtoHAsync(values, memory, sizeof values, own) == CUDA_SUCCESS);
  CHECK(cuStreamSynchronize(own) == CUDA_SUCCESS);
  CHECK(values[8] == 98 && values[9] == 50);

  OK(kernsmith_buffer_write(at, (int32_t[]){0, 9}, 8));
  OK(kernsmith_kernel_launch(gather, arguments, 4, NULL, stream));
  FAILS(kernsmith_stream_wait(stream), KERNSMITH_KERNEL_FAULT, "gather.kir:8");

  void* handle = NULL;
  size_t offset = 1;
  OK(kernsmith_buffer_unwrap(y, &handle, &offset));
  CHECK(handle == as_handle(memory + 32) && offset == 0);
  OK(kernsmith_stream_unwrap(stream, &handle));
  CHECK(handle == own);

  kernsmith_buffer* refused = NULL;
  FAILS(kernsmith_buffer_wrap(device, &pair, values, &refused), KERNSMITH_ARGUMENT_ERROR, "CUDA allocation");
  FAILS(kernsmith_buffer_wrap(device, &reversed, as_handle(memory), &refused), KERNSMITH_ARGUMENT_ERROR, "reaches");
  FAILS(kernsmith_buffer_wrap(device, &pair, NULL, &refused), KERNSMITH_ARGUMENT_ERROR, "null");

  kernsmith_stream_free(stream);
  kernsmith_buffer_free(table);
  kernsmith_buffer_free(at);
  kernsmith_buffer_free(y);
  CHECK(cuStreamDestroy(own) == CUDA_SUCCESS);
  CHECK(cuMemFree(memory) == CUDA_SUCCESS);
}

static void test_handing_out(const kernsmith_device* device) {
  kernsmith_buffer* buffer = NULL;
  kernsmith_stream* stream = NULL;
  void *memory = NULL, *queue = NULL;
  size_t offset = 0;
  int32_t values[2] = {0};
  OK(kernsmith_buffer_create(device, &(kernsmith_layout){KERNSMITH_I32, 1, &two, NULL}, NULL, &buffer));
  OK(kernsmith_stream_create(device, &stream));
  OK(kernsmith_buffer_unwrap(buffer, &memory, &offset));
  OK(kernsmith_stream_unwrap(stream, &queue));
  CHECK(cuMemcpyHtoDAsync((uintptr_t)memory, (int32_t[]){3, 4}, sizeof values, queue) == CUDA_SUCCESS);
  OK(kernsmith_stream_wait(stream));
  OK(kernsmith_buffer_read(buffer, values, sizeof values));
  CHECK(values[0] == 3 && values[1] == 4);
  kernsmith_stream_free(stream);
  kernsmith_buffer_free(buffer);
}

int main(int argc, char** argv) {
  CUcontext context = NULL;
  if (argc != 2 || cuInit(0) != CUDA_SUCCESS) return 2;
  CHECK(cuDevicePrimaryCtxRetain(&context, 0) == CUDA_SUCCESS && cuCtxPushCurrent(context) == CUDA_SUCCESS);

  kernsmith_device* device = NULL;
  kernsmith_kernel *ptx = NULL, *cubin = NULL, *refused = NULL;
  OK(kernsmith_device_open("cuda", &device));
  OK(kernsmith_kernel_load(device, gather_ptx_manifest, gather_ptx_code, gather_ptx_size, NULL, &ptx));
  OK(kernsmith_kernel_load(device, argv[1], NULL, 0, NULL, &cubin));
  FAILS(kernsmith_kernel_load(device, gather_cubin_manifest, gather_cubin_code, gather_cubin_size, NULL, &refused),
        KERNSMITH_DEVICE_ERROR, "CUDA_ERROR_NO_BINARY_FOR_GPU");
  test_own_memory_and_stream(device, ptx);
  test_own_memory_and_stream(device, cubin);
  test_handing_out(device);

  kernsmith_kernel_free(ptx);
  kernsmith_kernel_free(cubin);
  kernsmith_device_free(device);
  CHECK(stand_in_take_violations() == 0);
  return report();
}
