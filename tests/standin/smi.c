/* A stand-in nvidia-smi, for `--query-gpu=FIELDS --format=csv,noheader,nounits` alone. It shows the
 * stand-in library's cards. With the flag smi-differs, a card's power reads half as high again. */
#include "nvml.c"

static int print_field(const char *field, void *handle, Card *c) {
    unsigned value;
    Memory2 memory;
    Utilization use;
    double scale = 1;
    int status;
    if (!strcmp(field, "uuid")) return printf("%s", c->uuid);
    if (!strcmp(field, "temperature.gpu")) status = nvmlDeviceGetTemperature(handle, 0, &value);
    else if (!strcmp(field, "clocks.sm")) status = nvmlDeviceGetClockInfo(handle, 1, &value);
    else if (!strcmp(field, "power.draw"))
        status = nvmlDeviceGetPowerUsage(handle, &value), scale = strstr(c->flags, "smi-differs") ? 0.0015 : 0.001;
    else if (!strcmp(field, "memory.used"))
        status = nvmlDeviceGetMemoryInfo_v2(handle, &memory), value = memory.used >> 20;
    else if (!strcmp(field, "utilization.gpu"))
        status = nvmlDeviceGetUtilizationRates(handle, &use), value = use.gpu;
    else return 0;
    return status ? printf("[N/A]") : printf("%g", value * scale);
}

int main(int count, char **arguments) {
    Card c;
    if (count != 3 || strncmp(arguments[1], "--query-gpu=", 12) ||
        strcmp(arguments[2], "--format=csv,noheader,nounits"))
        return puts("Invalid combination of input arguments."), 2;
    if (nvmlInitWithFlags(0)) return puts("Failed to initialize NVML"), 9;
    for (uintptr_t index = 0; read_card(index, &c) != INVALID; index++) {
        const char *between = "";
        for (char *field = strtok(strdup(arguments[1] + 12), ","); field; field = strtok(NULL, ",")) {
            printf("%s", between), between = ", ";
            if (!print_field(field, (void *)(index + 1), &c)) return puts("Not a valid field."), 2;
        }
        puts("");
    }
}
