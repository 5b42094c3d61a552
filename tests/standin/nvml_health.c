/* The part of the stand-in that tells of a card's health and links. nvml.c includes it.
 *
 *   UUID.board  the fields of `Board` and then of `Faults`, as `board_line` in boards.py writes them
 *   UUID.xid    a line for each Xid event so far
 *
 * An idle card's PCIe link falls to generation 1. Rows are remapped from compute capability 8 on, and
 * pages retired before that. NVLink's errors are in other fields on 9, and again from 10 on.
 */
enum { TIMEOUT = 10, NO_PEER = 0, NVSWITCH = -1 };

typedef struct {
    char serial[32], vbios[32];
    int bus, generation, width, slot_generation, ecc, replays, nvlinks, nvlink_to, pcie_switch, numa_node;
    int memory_bus_bits;
    int narrowed_to, slowed_to;
    unsigned long long dead_links, sleeping_links;
    double ecc_per_s, uncorrected_per_s, replays_per_s, nvlink_errors_per_s;
    int ecc_errors, remapped_rows, repair_pending, remap_failed;
} Board;
typedef struct { char legacy[16]; unsigned domain, bus, device, id, subsystem; char address[32]; } Pci;
typedef struct { void *handle; long offset; } EventSet;
typedef struct { void *handle; unsigned long long type, data; unsigned gpu, compute; } Event;

static int read_board(Card *c, Board *b) {
    FILE *file = open_file(c->uuid, ".board");
    if (!file) return NOT_SUPPORTED;
    int fields = fscanf(file, "%31s %31s %d %d %d %d %d %d %d %d %d %d %d %d %d %llu %llu %lf %lf %lf %lf %d %d %d %d",
                        b->serial, b->vbios, &b->bus, &b->generation, &b->width, &b->slot_generation, &b->ecc,
                        &b->replays, &b->nvlinks, &b->nvlink_to, &b->pcie_switch, &b->numa_node,
                        &b->memory_bus_bits, &b->narrowed_to,
                        &b->slowed_to, &b->dead_links, &b->sleeping_links, &b->ecc_per_s, &b->uncorrected_per_s,
                        &b->replays_per_s, &b->nvlink_errors_per_s, &b->ecc_errors, &b->remapped_rows,
                        &b->repair_pending, &b->remap_failed);
    fclose(file);
    return fields == 25 ? OK : UNKNOWN;
}
static int board_of(void *handle, Board *b) { CARD; return read_board(&c, b); }

#define BOARD CARD; Board b; if ((status = read_board(&c, &b))) return status
#define PAIR Board a, b; int status = board_of(one, &a); if (status || (status = board_of(other, &b))) return status
#define UNDER_LOAD(per_s) ((unsigned long long)ceil((per_s) * c.busy_s))
#define HAS(mask, link) ((mask) >> (link) & 1)

int nvmlDeviceGetSerial(void *handle, char *out, unsigned size) {
    BOARD;
    return strcmp(b.serial, "none") ? copy(out, size, b.serial) : NOT_SUPPORTED;
}
int nvmlDeviceGetVbiosVersion(void *handle, char *out, unsigned size) { BOARD; return copy(out, size, b.vbios); }
int nvmlDeviceGetPciInfo_v3(void *handle, Pci *out) {
    BOARD;
    *out = (Pci){.bus = b.bus};
    snprintf(out->address, sizeof out->address, "00000000:%02X:00.0", b.bus);
    return OK;
}

int nvmlDeviceGetMemoryBusWidth(void *handle, unsigned *out) {
    BOARD;
    return (*out = b.memory_bus_bits) ? OK : NOT_SUPPORTED;
}
int nvmlDeviceGetTotalEccErrors(void *handle, unsigned uncorrected, unsigned lifetime, unsigned long long *out) {
    BOARD;
    *out = uncorrected ? UNDER_LOAD(b.uncorrected_per_s) : b.ecc_errors + UNDER_LOAD(b.ecc_per_s);
    return b.ecc ? OK : NOT_SUPPORTED;
}
int nvmlDeviceGetRemappedRows(void *handle, unsigned *corrected, unsigned *uncorrected, unsigned *pending,
                              unsigned *failed) {
    BOARD;
    *corrected = 0, *uncorrected = b.remapped_rows, *pending = b.repair_pending, *failed = b.remap_failed;
    return b.ecc && c.major >= 8 ? OK : NOT_SUPPORTED;
}

int nvmlDeviceGetPcieReplayCounter(void *handle, unsigned *out) {
    BOARD;
    return *out = b.replays + UNDER_LOAD(b.replays_per_s), OK;
}
int nvmlDeviceGetGpuMaxPcieLinkGeneration(void *handle, unsigned *out) {
    BOARD;
    REFUSE_IF("old-driver", NO_FUNCTION);
    return *out = b.generation, OK;
}
int nvmlDeviceGetMaxPcieLinkGeneration(void *handle, unsigned *out) {
    BOARD;
    return *out = FIRST(b.slot_generation, b.generation), OK;
}
int nvmlDeviceGetMaxPcieLinkWidth(void *handle, unsigned *out) { BOARD; return *out = b.width, OK; }
int nvmlDeviceGetCurrPcieLinkGeneration(void *handle, unsigned *out) {
    BOARD;
    return *out = c.loaded ? FIRST(b.slowed_to, FIRST(b.slot_generation, b.generation)) : 1, OK;
}
int nvmlDeviceGetCurrPcieLinkWidth(void *handle, unsigned *out) {
    BOARD;
    return *out = FIRST(b.narrowed_to, b.width), OK;
}

int nvmlDeviceGetNvLinkState(void *handle, unsigned link, unsigned *out) {
    BOARD;
    if (!b.nvlinks) return NOT_SUPPORTED;
    if (link >= b.nvlinks) return INVALID;
    return *out = b.nvlink_to != NO_PEER && !HAS(b.dead_links | b.sleeping_links, link), OK;
}
int nvmlDeviceGetNvLinkRemoteDeviceType(void *handle, unsigned link, unsigned *out) {
    BOARD;
    return *out = b.nvlink_to == NVSWITCH ? 2 : 0, OK;
}
int nvmlDeviceGetNvLinkRemotePciInfo_v2(void *handle, unsigned link, Pci *out) {
    BOARD;
    return *out = (Pci){.bus = b.nvlink_to}, OK;
}
static int any_link_up(Board *b) { return b->nvlink_to != NO_PEER && b->dead_links + 1 != 1ULL << b->nvlinks; }
int nvmlDeviceGetP2PStatus(void *one, void *other, unsigned capability, unsigned *out) {
    PAIR;
    int wired = (a.nvlink_to == NVSWITCH && b.nvlink_to == NVSWITCH) || a.nvlink_to == b.bus;
    return *out = capability != 2 || (wired && any_link_up(&a) && any_link_up(&b)) ? 0 : 5, OK;
}
int nvmlDeviceGetTopologyCommonAncestor(void *one, void *other, unsigned *out) {
    PAIR;
    return *out = a.pcie_switch && a.pcie_switch == b.pcie_switch ? 10 : a.numa_node == b.numa_node ? 40 : 50, OK;
}
int nvmlDeviceGetMemoryAffinity(void *handle, unsigned words, unsigned long *out, unsigned scope) {
    BOARD;
    return out[0] = 1UL << b.numa_node, OK;
}

/* Fills in one of the fields of health, and leaves any other alone. Errors are all on link 0. */
static void health_field(Card *card, Board *b, Field *field) {
    Card c = *card;
    unsigned id = field->id, link = field->scope;
    unsigned long long errors = UNDER_LOAD(b->nvlink_errors_per_s), value;
    int on_a_link = link < b->nvlinks, retires = b->ecc && c.major < 8;
    if (retires && id >= 29 && id <= 31) value = id == 30 ? b->remapped_rows : id == 31 && b->repair_pending;
    else if (b->nvlinks && c.major < 9 && (id == 38 || id == 45 || id == 52 || id == 59)) value = id == 38 ? errors : 0;
    else if (on_a_link && c.major == 9 && id >= 161 && id <= 163) value = id == 163 && !link ? errors : 0;
    else if (on_a_link && c.major > 9 && id >= 206 && id <= 215) value = id == 208 && !link ? errors : 0;
    else if (on_a_link && c.major >= 9 && id == 165)
        value = HAS(b->sleeping_links, link) ? 2 : b->nvlink_to != NO_PEER && !HAS(b->dead_links, link);
    else return;
    field->status = OK, field->type = 3, field->value.ull = value;
}

int nvmlEventSetCreate(EventSet **out) { return *out = calloc(1, sizeof **out), OK; }
int nvmlEventSetFree(EventSet *set) { return free(set), OK; }
int nvmlDeviceRegisterEvents(void *handle, unsigned long long types, EventSet *set) {
    CARD;
    REFUSE_IF("no-events", NOT_SUPPORTED);
    FILE *file = open_file(c.uuid, ".xid");
    if (file) fseek(file, 0, SEEK_END), set->offset = ftell(file), fclose(file);
    return set->handle = handle, OK;
}
/* It never waits. An event that came before its card was lost is still delivered. */
int nvmlEventSetWait_v2(EventSet *set, Event *out, unsigned timeout_ms) {
    Card c;
    int status = read_card((uintptr_t)set->handle - 1, &c), found = 0;
    if (status && status != LOST) return status;
    FILE *file = open_file(c.uuid, ".xid");
    if (file) {
        *out = (Event){set->handle, 0x8, 0, -1, -1};
        fseek(file, set->offset, SEEK_SET);
        if ((found = fscanf(file, "%llu", &out->data) == 1)) set->offset = ftell(file);
        fclose(file);
    }
    return found ? OK : FIRST(status, TIMEOUT);
}
