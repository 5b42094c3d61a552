/* A stand-in libnvidia-ml.so.1, so that the real pynvml can be run without a GPU.
 *
 * It keeps no state in memory. Each call reads the folder named by STANDIN_NVML:
 *   cards       a line for each card, with the fields of `Card.line` in lab.py
 *   UUID.load   "SECONDS_BUSY_BEFORE START END [PID]": its latest spell of work, in Unix time
 *   UUID.wave   "WATTS SECONDS": the height and period of a sine wave on top of its power
 *   UUID.other  lines of "PID MIB UTILISATION KIND": others' use of the card. PID 0 is no process, and
 *               KIND is C, G or C+G, as nvidia-smi prints it
 *   UUID.set    what has been set: "MILLIWATTS LOCKED_MHZ LOCKED_MEMORY APP_MHZ APP_MEMORY"; 0 is
 *               the default. The library writes it, and it outlives a process as a driver's does
 *   driver      the driver's version, if it is not the usual one
 *   mismatch    if it exists, the library refuses to start
 *
 * Flags: no-power, no-energy, bad-counter (counts half the energy), old-driver (only the deprecated
 * calls), mig, lost, needs-reset, wants-recovery, all-unknown and heat-unknown (answer "unknown error"),
 * capped (at its power limit under load), starved (a fifth busy under load), no-root (refuses every
 * change), deaf (accepts every change, and runs as before), host-pids (numbers processes as a
 * container would not), no-process-use (does not tell each process's share), no-events.
 * A card that reaches 83 C throttles. Its power follows the cube of its clock, and a power limit
 * lowers the clock. Cores lock from compute capability 7 on, and memory on 8 and 12. A locked clock
 * holds at rest too. From driver 595 on, application clocks are deprecated.
 */
#include <math.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { OK = 0, UNINITIALIZED = 1, INVALID = 2, NOT_SUPPORTED = 3, NO_PERMISSION = 4, NOT_FOUND = 6, TOO_SMALL = 7,
       NO_DRIVER = 9, NO_FUNCTION = 13, LOST = 15, RESET_REQUIRED = 16, MISMATCH = 18, DEPRECATED = 26,
       UNKNOWN = 999 };

#define MIB (1ULL << 20)
#define MOST_OTHERS 8
#define THROTTLE_C 83
#define HEAT_SECONDS 7.0
#define DRIVER_LOADED 1700000000.0

typedef struct { int pid, mib, pct; char kind[4]; } Other;
typedef struct {
    char uuid[96], name[96], flags[96];
    int major, minor, clock, mib, reserved_mib, least_w, default_w, most_w;
    int lowest, idle_clock, default_app, memory, slow_memory, slow_top;
    double step;
    double idle_w, load_w, idle_c, load_c;
    double now, busy_s, temperature, watts;
    double wave_j;
    unsigned limit_mw, locked, locked_memory, app, app_memory, running, capped;
    int loaded, pid, others, other_mib, other_pct;
    Other other[MOST_OTHERS];
} Card;

typedef struct { unsigned version; unsigned long long total, reserved, free, used; } Memory2;
typedef struct { unsigned long long total, free, used; } Memory1;
typedef struct { unsigned pid; unsigned long long memory; unsigned gpu, compute; } Process;
typedef struct { unsigned pid; unsigned long long time; unsigned sm, memory, encoder, decoder; } Use;
typedef struct { unsigned gpu, memory; } Utilization;
typedef struct { unsigned version, sensor; int value; } Temperature;
typedef struct { uint32_t id, scope; int64_t time, latency; unsigned type, status;
                 union { double d; unsigned u; unsigned long long ull; } value; } Field;

static int sessions;

static FILE *open_as(const char *name, const char *suffix, const char *mode) {
    char path[4096];
    const char *folder = getenv("STANDIN_NVML");
    if (!folder) return NULL;
    snprintf(path, sizeof path, "%s/%s%s", folder, name, suffix);
    return fopen(path, mode);
}
#define open_file(name, suffix) open_as(name, suffix, "r")

#define FIRST(a, b) ((a) ? (a) : (b))

static double watts_at(double top_w, double share) { return top_w * (0.35 + 0.65 * pow(share, 3)); }

/* From here on `load_w` and `load_c` are those of the clock that the card really runs at. */
static void apply_settings(Card *c) {
    FILE *file = open_file(c->uuid, ".set");
    if (file) {
        if (fscanf(file, "%u %u %u %u %u", &c->limit_mw, &c->locked, &c->locked_memory, &c->app,
                   &c->app_memory) != 5) c->limit_mw = 0;
        fclose(file);
    }
    c->running = c->clock;
    if (strstr(c->flags, "deaf")) return;
    c->running = FIRST(c->locked, FIRST(c->app, c->clock));
    while (c->limit_mw && c->running - c->step >= c->lowest &&
           watts_at(c->load_w, 1.0 * c->running / c->clock) > c->limit_mw / 1000.0)
        c->running -= c->step, c->capped = 1;
    double share = watts_at(1, 1.0 * c->running / c->clock);
    c->load_w *= share;
    c->load_c = c->idle_c + (c->load_c - c->idle_c) * share;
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
        if (at == index &&
            sscanf(line, "%95[^|]|%95[^|]|%d|%d|%lf|%lf|%lf|%lf|%d|%d|%d|%d|%d|%d|%d|%d|%d|%d|%d|%d|%lf|%95[^\n]",
                   c->uuid, c->name, &c->major, &c->minor, &c->idle_w, &c->load_w, &c->idle_c, &c->load_c,
                   &c->clock, &c->mib, &c->reserved_mib, &c->least_w, &c->default_w, &c->most_w, &c->lowest,
                   &c->idle_clock, &c->memory, &c->default_app, &c->slow_memory, &c->slow_top, &c->step,
                   c->flags) >= 21)
            status = OK;
    }
    fclose(file);
    if (status) return status;
    apply_settings(c);
    apply_load(c);
    if ((file = open_file(c->uuid, ".other"))) {
        for (Other *o = c->other; c->others < MOST_OTHERS &&
                                  fscanf(file, "%d %d %d %3s", &o->pid, &o->mib, &o->pct, o->kind) == 4; o++)
            c->others++, c->other_mib += o->mib, c->other_pct += o->pct;
        fclose(file);
    }
    return strstr(c->flags, "lost") ? LOST : OK;
}

#define CARD Card c; int status = read_card((uintptr_t)handle - 1, &c); if (status) return status
#define REFUSE_IF(flag, code) if (strstr(c.flags, flag)) return code
#define READING CARD; REFUSE_IF("needs-reset", RESET_REQUIRED); REFUSE_IF("all-unknown", UNKNOWN)
#define HEEDED(setting) (strstr(c.flags, "deaf") ? 0 : (setting))
#define TOTAL (c.mib * MIB)
#define RESERVED (c.reserved_mib * MIB)
#define THROTTLED (c.loaded && c.temperature >= THROTTLE_C)
#define USED ((c.loaded ? TOTAL / 4 : 0) + c.other_mib * MIB)

static int copy(char *out, unsigned size, const char *text) {
    snprintf(out, size, "%s", text);
    return OK;
}

#include "nvml_health.c"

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
    *out = (Memory1){TOTAL, TOTAL - USED - RESERVED, USED + RESERVED};
    return OK;
}
int nvmlDeviceGetMemoryInfo_v2(void *handle, Memory2 *out) {
    CARD;
    REFUSE_IF("old-driver", NO_FUNCTION);
    *out = (Memory2){out->version, TOTAL, RESERVED, TOTAL - USED - RESERVED, USED};
    return OK;
}
int nvmlDeviceGetUtilizationRates(void *handle, Utilization *out) {
    READING;
    int busy = strstr(c.flags, "starved") ? 20 : 98 + (int)(2 * sin(c.now * 3));
    *out = (Utilization){c.loaded ? busy : c.other_pct, c.loaded ? 60 : 0};
    return OK;
}

static int list_processes(void *handle, char kind, unsigned *count, Process *out) {
    READING;
    Process found[MOST_OTHERS + 1];
    unsigned room = *count;
    *count = 0;
    if (kind == 'C' && c.loaded && c.pid && !kill(c.pid, 0))
        found[(*count)++] = (Process){c.pid + (strstr(c.flags, "host-pids") ? 5000000 : 0), TOTAL / 4, -1, -1};
    for (Other *o = c.other; o < c.other + c.others; o++)
        if (o->pid && strchr(o->kind, kind)) found[(*count)++] = (Process){o->pid, o->mib * MIB, -1, -1};
    if (*count > room) return TOO_SMALL;
    for (unsigned at = 0; at < *count; at++) out[at] = found[at];
    return OK;
}
int nvmlDeviceGetComputeRunningProcesses_v2(void *handle, unsigned *count, Process *out) {
    return list_processes(handle, 'C', count, out);
}
int nvmlDeviceGetComputeRunningProcesses_v3(void *handle, unsigned *count, Process *out) {
    CARD;
    REFUSE_IF("old-driver", NO_FUNCTION);
    return list_processes(handle, 'C', count, out);
}
int nvmlDeviceGetGraphicsRunningProcesses_v3(void *handle, unsigned *count, Process *out) {
    return list_processes(handle, 'G', count, out);
}
/* As a driver does, it first asks for room, and only then says that nobody has worked. */
int nvmlDeviceGetProcessUtilization(void *handle, Use *out, unsigned *count, unsigned long long since) {
    READING;
    REFUSE_IF("no-process-use", NOT_SUPPORTED);
    if (!out) return *count = 100, TOO_SMALL;
    *count = 0;
    for (Other *o = c.other; o < c.other + c.others; o++)
        if (o->pid && o->pct && c.now * 1e6 > since) out[(*count)++] = (Use){o->pid, c.now * 1e6, o->pct};
    return *count ? OK : NOT_FOUND;
}

int nvmlDeviceGetTemperature(void *handle, unsigned sensor, unsigned *out) {
    READING;
    REFUSE_IF("heat-unknown", UNKNOWN);
    *out = lround(c.temperature);
    return OK;
}
int nvmlDeviceGetTemperatureV(void *handle, Temperature *out) {
    CARD;
    REFUSE_IF("old-driver", NO_FUNCTION);
    return nvmlDeviceGetTemperature(handle, out->sensor, (unsigned *)&out->value);
}

int nvmlDeviceGetClockInfo(void *handle, unsigned type, unsigned *out) {
    READING;
    if (type == 2) *out = FIRST(HEEDED(FIRST(c.locked_memory, c.app_memory)), c.memory);
    else if (c.loaded) *out = THROTTLED ? c.running * 0.85 : c.running;
    else *out = FIRST(HEEDED(c.locked), c.idle_clock);
    return OK;
}
int nvmlDeviceGetMaxClockInfo(void *handle, unsigned type, unsigned *out) {
    CARD;
    *out = type == 2 ? c.memory : c.clock;
    return OK;
}
int nvmlDeviceGetCurrentClocksThrottleReasons(void *handle, unsigned long long *out) {
    READING;
    if (c.loaded) *out = THROTTLED ? 0x20 : c.capped || strstr(c.flags, "capped") ? 0x4 : 0;
    else *out = HEEDED(c.locked) ? 0 : 0x1;
    return OK;
}
int nvmlDeviceGetCurrentClocksEventReasons(void *handle, unsigned long long *out) {
    CARD;
    REFUSE_IF("old-driver", NO_FUNCTION);
    return nvmlDeviceGetCurrentClocksThrottleReasons(handle, out);
}

int nvmlDeviceGetPowerUsage(void *handle, unsigned *out) {
    READING;
    REFUSE_IF("no-power", NOT_SUPPORTED);
    *out = c.watts * 1000;
    return OK;
}
int nvmlDeviceGetFieldValues(void *handle, int count, Field *fields) {
    BOARD;
    for (int at = 0; at < count; at++) {
        int instant_power = fields[at].id == 186 && !strstr(c.flags, "old-driver");
        fields[at].type = 1;
        fields[at].status =
            instant_power ? nvmlDeviceGetPowerUsage(handle, &fields[at].value.u) : NOT_SUPPORTED;
        if (fields[at].id == 230) /* the recovery action */
            fields[at].status = OK, fields[at].value.u = strstr(c.flags, "wants-recovery") != NULL;
        health_field(&c, &b, &fields[at]);
    }
    return OK;
}
int nvmlDeviceGetEnforcedPowerLimit(void *handle, unsigned *out) {
    CARD;
    REFUSE_IF("no-power", NOT_SUPPORTED);
    *out = FIRST(c.limit_mw, 1000 * c.default_w);
    return OK;
}
int nvmlDeviceGetTotalEnergyConsumption(void *handle, unsigned long long *out) {
    CARD;
    REFUSE_IF("no-energy", NOT_SUPPORTED);
    *out = 1000 * (c.idle_w * (c.now - DRIVER_LOADED) + (c.load_w - c.idle_w) * c.busy_s + c.wave_j);
    if (strstr(c.flags, "bad-counter")) *out /= 2;
    return OK;
}

int nvmlDeviceGetPowerManagementLimit(void *handle, unsigned *out) {
    return nvmlDeviceGetEnforcedPowerLimit(handle, out);
}
int nvmlDeviceGetPowerManagementLimitConstraints(void *handle, unsigned *least, unsigned *most) {
    CARD;
    REFUSE_IF("no-power", NOT_SUPPORTED);
    *least = 1000 * c.least_w, *most = 1000 * c.most_w;
    return OK;
}
int nvmlDeviceGetPowerManagementDefaultLimit(void *handle, unsigned *out) {
    CARD;
    REFUSE_IF("no-power", NOT_SUPPORTED);
    *out = 1000 * c.default_w;
    return OK;
}
int nvmlDeviceGetSupportedMemoryClocks(void *handle, unsigned *count, unsigned *out) {
    CARD;
    REFUSE_IF("no-power", NOT_SUPPORTED);
    unsigned room = *count;
    if ((*count = c.slow_memory ? 2 : 1) > room) return TOO_SMALL;
    for (unsigned at = 0; at < *count; at++) out[at] = at ? c.slow_memory : c.memory;
    return OK;
}
int nvmlDeviceGetSupportedGraphicsClocks(void *handle, unsigned memory, unsigned *count, unsigned *out) {
    CARD;
    unsigned room = *count;
    int top = memory == c.memory ? c.clock : c.slow_top;
    if ((*count = (top - c.lowest) / c.step + 1) > room) return TOO_SMALL;
    for (unsigned at = 0; at < *count; at++) out[at] = top - at * c.step;
    return OK;
}

static int application_clocks(Card *c) {
    char driver[64];
    nvmlSystemGetDriverVersion(driver, sizeof driver);
    return atoi(driver) >= 595 ? DEPRECATED : c->default_app ? OK : NOT_SUPPORTED;
}
int nvmlDeviceGetDefaultApplicationsClock(void *handle, unsigned type, unsigned *out) {
    CARD;
    REFUSE_IF("no-power", NOT_SUPPORTED);
    *out = type == 2 ? c.memory : c.default_app;
    return application_clocks(&c);
}
int nvmlDeviceGetApplicationsClock(void *handle, unsigned type, unsigned *out) {
    CARD;
    unsigned set = type == 2 ? c.app_memory : c.app;
    return set ? (*out = set, OK) : nvmlDeviceGetDefaultApplicationsClock(handle, type, out);
}

static int save(Card *c) {
    if (strstr(c->flags, "no-root")) return NO_PERMISSION;
    FILE *file = open_as(c->uuid, ".set", "r+"); /* one write of one length: no reader sees it empty */
    if (!file && !(file = open_as(c->uuid, ".set", "w"))) return NO_PERMISSION;
    fprintf(file, "%8u %5u %5u %5u %5u", c->limit_mw, c->locked, c->locked_memory, c->app, c->app_memory);
    fclose(file);
    return OK;
}
int nvmlDeviceSetPowerManagementLimit(void *handle, unsigned limit) {
    CARD;
    if (limit < 1000 * c.least_w || limit > 1000 * c.most_w) return INVALID;
    c.limit_mw = limit == 1000 * c.default_w ? 0 : limit;
    return save(&c);
}
int nvmlDeviceSetGpuLockedClocks(void *handle, unsigned least, unsigned most) {
    CARD;
    c.locked = most;
    return c.major < 7 ? NOT_SUPPORTED : save(&c);
}
int nvmlDeviceResetGpuLockedClocks(void *handle) { return nvmlDeviceSetGpuLockedClocks(handle, 0, 0); }
int nvmlDeviceSetMemoryLockedClocks(void *handle, unsigned least, unsigned most) {
    CARD;
    c.locked_memory = most;
    return c.major == 8 || c.major == 12 ? save(&c) : NOT_SUPPORTED;
}
int nvmlDeviceResetMemoryLockedClocks(void *handle) { return nvmlDeviceSetMemoryLockedClocks(handle, 0, 0); }
int nvmlDeviceSetApplicationsClocks(void *handle, unsigned memory, unsigned core) {
    CARD;
    if ((status = application_clocks(&c))) return status;
    if (fmod(c.clock - core, c.step) >= 1) return INVALID;
    c.app = core, c.app_memory = memory;
    return save(&c);
}
int nvmlDeviceResetApplicationsClocks(void *handle) {
    CARD;
    c.app = c.app_memory = 0;
    return save(&c);
}
