/* A stand-in libcuda.so.1. It computes nothing: a launch tells the stand-in NVML that the card
 * named by CUDA_VISIBLE_DEVICES is busy.
 *
 * A workload's environment is built from nothing, so it reads the folder that it was loaded from:
 *   UUID.cuda   "CALL CODE": that call fails with CUDA's error code. With the call "corrupt", memory
 *               comes back changed
 *   UUID.wired  the card that really gets the work, if it is another
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <libgen.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define KERNEL_MICROSECONDS 20000
#define LOAD_LASTS_SECONDS 0.5

static const char *path_of(const char *uuid, const char *suffix, char *out) {
    Dl_info own;
    char library[2048];
    dladdr(path_of, &own);
    snprintf(library, sizeof library, "%s", own.dli_fname);
    sprintf(out, "%s/%s%s", dirname(library), uuid, suffix);
    return out;
}

static FILE *open_file(const char *uuid, const char *suffix) {
    char path[4096];
    return fopen(path_of(uuid, suffix, path), "r");
}

static int fault(const char *call) {
    char failing[64] = "";
    int code = 0;
    FILE *file = open_file(getenv("CUDA_VISIBLE_DEVICES"), ".cuda");
    if (!file) return 0;
    if (fscanf(file, "%63s %d", failing, &code) != 2 || strcmp(failing, call)) code = 0;
    fclose(file);
    return code;
}
#define DONE return fault(__func__)

static void keep_busy(void) {
    static double before, start;
    char uuid[96], path[4096], draft[4096];
    struct timespec clock;
    FILE *file;
    snprintf(uuid, sizeof uuid, "%s", getenv("CUDA_VISIBLE_DEVICES"));
    if ((file = open_file(uuid, ".wired")) && fscanf(file, "%95s", uuid) >= 0) fclose(file);
    clock_gettime(CLOCK_REALTIME, &clock);
    double now = clock.tv_sec + clock.tv_nsec / 1e9, from, to;
    if (!start && (file = open_file(uuid, ".load"))) {
        if (fscanf(file, "%lf %lf %lf", &before, &from, &to) == 3) before += (to < now ? to : now) - from;
        fclose(file);
    }
    if (!start) start = now;
    file = fopen(path_of(uuid, ".cuda-draft", draft), "w");
    fprintf(file, "%f %f %f %d", before, start, now + LOAD_LASTS_SECONDS, getpid());
    fclose(file);
    rename(draft, path_of(uuid, ".load", path));
}

int cuInit(unsigned flags) { DONE; }
int cuDriverGetVersion(int *version) { *version = 13000; DONE; }
int cuGetErrorName(int code, const char **name) { *name = "CUDA_ERROR_OF_THE_STAND_IN"; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; DONE; }
int cuDeviceGetAttribute(int *value, int attribute, int device) { *value = 132; DONE; }
int cuDevicePrimaryCtxRetain(void **context, int device) { *context = context; DONE; }
int cuCtxSetCurrent(void *context) { DONE; }
int cuMemAlloc_v2(uint64_t *address, size_t size) { *address = (uintptr_t)malloc(size); DONE; }
int cuMemcpyHtoD_v2(uint64_t to, const void *from, size_t size) { memcpy((void *)to, from, size); DONE; }
int cuMemcpyDtoH_v2(char *to, uint64_t from, size_t size) {
    memcpy(to, (void *)from, size);
    to[size / 2] ^= fault("corrupt");
    DONE;
}
int cuModuleLoadData(void **module, const char *ptx) { *module = strdup(ptx); DONE; }
int cuModuleGetFunction(void **function, void *module, const char *name) {
    return (*function = strstr(module, name)) ? fault(__func__) : 500;
}
int cuLaunchKernel(void *function, unsigned blocks, unsigned y, unsigned z, unsigned threads,
                   unsigned threads_y, unsigned threads_z, unsigned shared, void *stream,
                   void **parameters, void **extra) {
    if (!function || !blocks || !threads || !parameters || !*(uint64_t *)parameters[0] || extra) return 1;
    keep_busy();
    DONE;
}
int cuCtxSynchronize(void) { usleep(KERNEL_MICROSECONDS); DONE; }
