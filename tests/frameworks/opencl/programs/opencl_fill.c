// Runs one OpenCL kernel, and prints the sum of its results.

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <stdio.h>

enum { k_count = 8 };

int main(void) {
  const char* source = "kernel void fill(global int* out) {"
                       "  int i = get_global_id(0);"
                       "  out[i] = i * i;"
                       "}";
  cl_platform_id platform = NULL;
  cl_device_id device = NULL;
  if (clGetPlatformIDs(1, &platform, NULL) != CL_SUCCESS ||
      clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device, NULL) != CL_SUCCESS) {
    return 1;
  }
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  if (clBuildProgram(program, 1, &device, "", NULL, NULL) != CL_SUCCESS) return 1;

  cl_int results[k_count] = {0};
  const size_t size = k_count;
  cl_kernel kernel = clCreateKernel(program, "fill", NULL);
  cl_mem buffer = clCreateBuffer(context, CL_MEM_WRITE_ONLY, sizeof results, NULL, NULL);
  if (clSetKernelArg(kernel, 0, sizeof(cl_mem), (const void*)&buffer) != CL_SUCCESS ||
      clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &size, NULL, 0, NULL, NULL) != CL_SUCCESS ||
      clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof results, results, 0, NULL, NULL) !=
          CL_SUCCESS) {
    return 1;
  }
  int sum = 0;
  for (int i = 0; i < k_count; ++i) sum += results[i];
  printf("%d\n", sum);
  return 0;
}
