/* A stand-in libnvidia-ml.so.1, so that the real pynvml can be run without a GPU.
 *
 * It keeps no state. Each call reads the folder named by STANDIN_NVML:
 *   cards       a line for each card:
 *               uuid|name|major|minor|GiB|idle W|load W|idle C|load C|MHz|flags
 *   UUID.load   "SECONDS_BUSY_BEFORE START END [PID]": its latest spell of work, in Unix time
 *   UUID.wave   "WATTS SECONDS": the height and period of a sine wave on top of its power
 *   UUID.other  "PID MIB UTILISATION": somebody else's use of the card; PID 0 is no process
 *   driver      the driver's version, if it is not the usual one
 *   mismatch    if it exists, the library refuses to start
 *
 * Flags: no-power, no-energy, old-driver (only the deprecated calls), mig, lost, capped (at its
 * power limit under load), host-pids (numbers processes as a container would not).
 * A card that reaches 83 C throttles.
 */
#include <math.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { OK = 0, UNINITIALIZED = 1, INVALID = 2, NOT_SUPPORTED = 3, NOT_FOUND = 6, TOO_SMALL = 7,
       NO_DRIVER = 9, NO_FUNCTION = 13, LOST = 15, MISMATCH = 18 };

#define GIB (1ULL << 30)
#define RESERVED (300ULL << 20)
#define THROTTLE_C 83
#define HEAT_SECONDS 7.0
#define DRIVER_LOADED 1700000000.0

typedef struct {
    char uuid[96], name[96], flags[96];
    int major, minor, gib, clock;
    double idle_w, load_w, idle_c, load_c;
    double now, busy_s, temperature, watts;
    double wave_j;
    int loaded, pid, other_pid, other_mib, other_pct;
} Card;

typedef struct { unsigned version; unsigned long long total, reserved, free, used; } Memory2;
typedef struct { unsigned long long total, free, used; } Memory1;
typedef struct { unsigned pid; unsigned long long memory; unsigned gpu, compute; } Process;
typedef struct { unsigned gpu, memory; } Utilization;
typedef struct { unsigned version, sensor; int value; } Temperature;
typedef struct { uint32_t id, scope; int64_t time, latency; unsigned type, status;
                 union { double d; unsigned u; } value; } Field;

static int sessions;

static FILE *open_file(const char *name, const char *suffix) {
    char path[4096];
    const char *folder = getenv("STANDIN_NVML");
    if (!folder) return NULL;
    snprintf(path, sizeof path, "%s/%s%s", folder, name, suffix);
    return fopen(path, "r");
}

static void apply_load(Card *c) {
    struct timespec clock;
    double before = 0, start = 0, end = 0;
    FILE *file = open_file(c->uuid, ".load");
    if (file) {
        if (fscanf(file, "%lf %lf %lf %d", &before, &start, &end, &c->pid) < 3) before = start = end = 0;
        fclose(file);
    }
    clock_gettime(CLOCK_REALTIME, &clock);
    c->now = clock.tv_sec + clock.tv_nsec / 1e9;
    double worked = fmax(fmin(c->now, end) - start, 0), rested = fmax(c->now - end, 0);
    double heat = (1 - exp(-worked / HEAT_SECONDS)) * exp(-rested / HEAT_SECONDS);
    c->loaded = start <= c->now && c->now < end;
    c->busy_s = before + worked;
    c->temperature = c->idle_c + (c->load_c - c->idle_c) * heat;
    /* The ripple averages out, so the energy counter can ignore it. */
    c->watts = c->loaded ? c->load_w * (1 + 0.02 * sin(c->now * 7)) : c->idle_w;
    double height, period;
    if ((file = open_file(c->uuid, ".wave"))) {
        if (fscanf(file, "%lf %lf", &height, &period) == 2) {
            c->watts += height * sin(2 * M_PI * c->now / period);
            c->wave_j = -height * period / (2 * M_PI) * cos(2 * M_PI * c->now / period);
        }
        fclose(file);
    }
}

static int read_card(uintptr_t index, Card *c) {
    char line[512];
    int status = INVALID;
    if (!sessions) return UNINITIALIZED;
    FILE *file = open_file("cards", "");
    if (!file) return NO_DRIVER;
    memset(c, 0, sizeof *c);
    for (uintptr_t at = 0; status && fgets(line, sizeof line, file); at++) {
        if (at == index && sscanf(line, "%95[^|]|%95[^|]|%d|%d|%d|%lf|%lf|%lf|%lf|%d|%95[^\n]",
                                  c->uuid, c->name, &c->major, &c->minor, &c->gib, &c->idle_w,
                                  &c->load_w, &c->idle_c, &c->load_c, &c->clock, c->flags) >= 10)
            status = OK;
    }
    fclose(file);
    if (status) return status;
    apply_load(c);
    if ((file = open_file(c->uuid, ".other"))) {
        if (fscanf(file, "%d %d %d", &c->other_pid, &c->other_mib, &c->other_pct) != 3) c->other_pid = 0;
        fclose(file);
    }
    return strstr(c->flags, "lost") ? LOST : OK;
}

#define CARD Card c; int status = read_card((uintptr_t)handle - 1, &c); if (status) return status
#define REFUSE_IF(flag, code) if (strstr(c.flags, flag)) return code
#define THROTTLED (c.loaded && c.temperature >= THROTTLE_C)
#define USED ((c.loaded ? c.gib * GIB / 4 : 0) + c.other_mib * (1ULL << 20))

static int copy(char *out, unsigned size, const char *text) {
    snprintf(out, size, "%s", text);
    return OK;
}

int nvmlInitWithFlags(unsigned flags) {
    FILE *file = open_file("mismatch", "");
    if (file) { fclose(file); return MISMATCH; }
    if (!(file = open_file("cards", ""))) return NO_DRIVER;
    fclose(file);
    sessions++;
    return OK;
}
int nvmlShutdown(void) { return sessions ? (sessions--, OK) : UNINITIALIZED; }
const char *nvmlErrorString(int code) { return "Stand-in error"; }
int nvmlSystemGetDriverVersion(char *out, unsigned size) {
    char version[64] = "550.90.07";
    FILE *file = open_file("driver", "");
    if (file && fscanf(file, "%63s", version) >= 0) fclose(file);
    return copy(out, size, version);
}

int nvmlDeviceGetCount_v2(unsigned *count) {
    Card c;
    int status;
    for (*count = 0; (status = read_card(*count, &c)) == OK || status == LOST;) ++*count;
    return status == INVALID ? OK : status;
}
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **out) {
    Card c;
    *out = (void *)((uintptr_t)index + 1);
    return read_card(index, &c);
}
int nvmlDeviceGetHandleByUUID(const char *uuid, void **out) {
    Card c;
    int status;
    for (unsigned at = 0; (status = read_card(at, &c)) == OK || status == LOST; at++)
        if (!strcmp(c.uuid, uuid)) return nvmlDeviceGetHandleByIndex_v2(at, out);
    return status == INVALID ? NOT_FOUND : status;
}

int nvmlDeviceGetUUID(void *handle, char *out, unsigned size) { CARD; return copy(out, size, c.uuid); }
int nvmlDeviceGetName(void *handle, char *out, unsigned size) { CARD; return copy(out, size, c.name); }
int nvmlDeviceGetVbiosVersion(void *handle, char *out, unsigned size) {
    CARD;
    return copy(out, size, "00.00.00.00.01");
}
int nvmlDeviceGetCudaComputeCapability(void *handle, int *major, int *minor) {
    CARD;
    *major = c.major, *minor = c.minor;
    return OK;
}
int nvmlDeviceGetMigMode(void *handle, unsigned *current, unsigned *pending) {
    CARD;
    *current = *pending = strstr(c.flags, "mig") != NULL;
    return c.major < 8 ? NOT_SUPPORTED : OK;
}

int nvmlDeviceGetMemoryInfo(void *handle, Memory1 *out) {
    CARD;
    *out = (Memory1){c.gib * GIB, c.gib * GIB - USED - RESERVED, USED + RESERVED};
    return OK;
}
int nvmlDeviceGetMemoryInfo_v2(void *handle, Memory2 *out) {
    CARD;
    REFUSE_IF("old-driver", NO_FUNCTION);
    *out = (Memory2){out->version, c.gib * GIB, RESERVED, c.gib * GIB - USED - RESERVED, USED};
    return OK;
}
int nvmlDeviceGetUtilizationRates(void *handle, Utilization *out) {
    CARD;
    *out = (Utilization){c.loaded ? 98 + (int)(2 * sin(c.now * 3)) : c.other_pct, c.loaded ? 60 : 0};
    return OK;
}

int nvmlDeviceGetComputeRunningProcesses_v3(void *handle, unsigned *count, Process *out) {
    CARD;
    unsigned room = *count;
    int own = c.loaded && c.pid && !kill(c.pid, 0);
    *count = own + (c.other_pid != 0);
    if (*count > room) return TOO_SMALL;
    if (own) *out++ = (Process){c.pid + (strstr(c.flags, "host-pids") ? 5000000 : 0), 0, -1, -1};
    if (c.other_pid) *out = (Process){c.other_pid, c.other_mib * (1ULL << 20), -1, -1};
    return OK;
}

int nvmlDeviceGetTemperature(void *handle, unsigned sensor, unsigned *out) {
    CARD;
    *out = lround(c.temperature);
    return OK;
}
int nvmlDeviceGetTemperatureV(void *handle, Temperature *out) {
    CARD;
    REFUSE_IF("old-driver", NO_FUNCTION);
    out->value = lround(c.temperature);
    return OK;
}

int nvmlDeviceGetClockInfo(void *handle, unsigned type, unsigned *out) {
    CARD;
    *out = type == 2 ? 877 : !c.loaded ? 210 : THROTTLED ? c.clock * 0.85 : c.clock;
    return OK;
}
int nvmlDeviceGetMaxClockInfo(void *handle, unsigned type, unsigned *out) {
    CARD;
    *out = type == 2 ? 877 : c.clock;
    return OK;
}
int nvmlDeviceGetCurrentClocksThrottleReasons(void *handle, unsigned long long *out) {
    CARD;
    *out = !c.loaded ? 0x1 : THROTTLED ? 0x20 : strstr(c.flags, "capped") ? 0x4 : 0;
    return OK;
}
int nvmlDeviceGetCurrentClocksEventReasons(void *handle, unsigned long long *out) {
    CARD;
    REFUSE_IF("old-driver", NO_FUNCTION);
    return nvmlDeviceGetCurrentClocksThrottleReasons(handle, out);
}

int nvmlDeviceGetPowerUsage(void *handle, unsigned *out) {
    CARD;
    REFUSE_IF("no-power", NOT_SUPPORTED);
    *out = c.watts * 1000;
    return OK;
}
int nvmlDeviceGetFieldValues(void *handle, int count, Field *fields) {
    CARD;
    for (int at = 0; at < count; at++) {
        int instant_power = fields[at].id == 186 && !strstr(c.flags, "old-driver");
        fields[at].type = 1;
        fields[at].status =
            instant_power ? nvmlDeviceGetPowerUsage(handle, &fields[at].value.u) : NOT_SUPPORTED;
    }
    return OK;
}
int nvmlDeviceGetEnforcedPowerLimit(void *handle, unsigned *out) {
    CARD;
    REFUSE_IF("no-power", NOT_SUPPORTED);
    *out = ceil(c.load_w / 50) * 50000;
    return OK;
}
int nvmlDeviceGetTotalEnergyConsumption(void *handle, unsigned long long *out) {
    CARD;
    REFUSE_IF("no-energy", NOT_SUPPORTED);
    *out = 1000 * (c.idle_w * (c.now - DRIVER_LOADED) + (c.load_w - c.idle_w) * c.busy_s + c.wave_j);
    return OK;
}
