/* Stands in front of OpenCL's loader, and makes the first device behave as ODD_DRIVER says. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEVICE_TYPE = 0x1000, DEVICE_VERSION = 0x102F, TYPE_GPU = 4 };
enum { OUT_OF_RESOURCES = -5, BUILD_FAILURE = -11 };

#define REAL(name) ((typeof(&name))dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), #name))

static int is(const char *mode) { return strstr(getenv("ODD_DRIVER"), mode) != NULL; }

int clGetDeviceInfo(void *device, unsigned key, size_t size, void *value, size_t *length) {
    int status = REAL(clGetDeviceInfo)(device, key, size, value, length);
    if (status == 0 && value && key == DEVICE_TYPE) *(uint64_t *)value = TYPE_GPU;
    if (status == 0 && value && key == DEVICE_VERSION && is("old")) memcpy(value, "OpenCL 1.1", 10);
    return status;
}

int clBuildProgram(void *program, unsigned count, void *devices, const char *options, void *call, void *data) {
    if (is("no compiler")) return BUILD_FAILURE;
    return REAL(clBuildProgram)(program, count, devices, options, call, data);
}

/* With "lost query", the first query of an event fails while its commands are still queued. */
static int queries;

int clGetEventInfo(void *event, unsigned key, size_t size, void *value, size_t *length) {
    if (is("lost queue") && queries++ < 2) return OUT_OF_RESOURCES;
    if (is("lost query") && queries++ == 0) {
        fputs("driver: query failed\n", stderr);
        return OUT_OF_RESOURCES;
    }
    return REAL(clGetEventInfo)(event, key, size, value, length);
}

int clWaitForEvents(unsigned count, void *events) {
    fputs("driver: waited\n", stderr);
    return REAL(clWaitForEvents)(count, events);
}

int clFlush(void *queue) {
    fputs("driver: flushed\n", stderr);
    return REAL(clFlush)(queue);
}

int clFinish(void *queue) {
    if (is("lost queue") && queries == 1) return OUT_OF_RESOURCES;
    fputs("driver: finished\n", stderr);
    return REAL(clFinish)(queue);
}
