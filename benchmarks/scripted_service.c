/* One worker of a shop, on scripted clocks, with the real recorder and the sampler's real writer.
 *
 * Each line of input is a time in seconds. It serves requests until then, and prints how many in
 * all. scripted_day.py links it so that the functions named __wrap_ stand in for the system.
 */
#include <errno.h>
#include <math.h>
#include <perfzone.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "sampler/writer.h"

#define MS INT64_C(1000000)
#define SECOND (1000 * MS)
#define BOOT_NS (1000 * SECOND) /* what the monotonic clock reads when the script begins */

enum { CUSTOMERS = 20, SLOW_CUSTOMER = 7 };

static double setting(const char *name) { return atof(getenv(name)); }

/* ---- The system ---- */

static int64_t clock_ns, waited_ns, waits;

/* The recorder reads the clock before main() begins. */
static int64_t now_ns(void)
{
    if (!clock_ns)
        clock_ns = BOOT_NS + (int64_t)(setting("SCRIPT_START") * SECOND);
    return clock_ns;
}

int64_t __wrap_pz_system_monotonic_ns(void) { return clock_ns = now_ns() + 20; }
int64_t __wrap_pz_system_thread_cpu_ns(void) { return now_ns() - waited_ns; }
int64_t __wrap_pz_system_process_cpu_ns(void) { return now_ns() - waited_ns; }
int64_t __wrap_pz_system_clock_ns(void) { return now_ns() - waited_ns; }
bool __wrap_pz_system_trusts_ticks(void) { return false; }
int64_t __wrap_pz_run_delay_ns(void) { return 0; }
uint64_t pz_system_ticks(void) { return (uint64_t)now_ns(); }

int64_t __wrap_pz_system_wall_ns(void)
{
    return atoll(getenv("SCRIPT_EPOCH")) * SECOND + now_ns() - BOOT_NS;
}

int __wrap_pz_system_perf_open(void)
{
    errno = EACCES;
    return -1;
}

bool __wrap_pz_system_thread_usage(struct rusage *usage)
{
    *usage = (struct rusage){.ru_nvcsw = waits};
    return true;
}

/* ---- Time, and its samples ---- */

struct place {
    const char *function;
    uint32_t line;
    enum pz_waiting waiting;
    const char *peer;
};

static struct pz_samples_file *samples;
static int64_t tick_ns, next_tick_ns, next_flush_ns;

static pz_stack_id frame(pz_stack_id caller, const char *function, uint32_t line)
{
    struct pz_stack_record record = {caller, pz_samples_string(samples, function, strlen(function)),
                                     pz_samples_path(samples, "shop.py"), line, 0};
    return pz_samples_stack(samples, &record);
}

/* The ticks are uneven, as a real sampler's are. */
static void take_sample(struct place place, bool is_unchanged)
{
    struct pz_sample_record sample = {
        .from_ns = (uint64_t)next_tick_ns,
        .weight_ns = (uint32_t)tick_ns,
        .tid = (uint32_t)getpid(),
        .stack = frame(frame(0, "serve", 5), place.function, place.line),
        .on = place.peer ? pz_samples_string(samples, place.peer, strlen(place.peer)) : 0,
        .waiting = (uint8_t)place.waiting};
    pz_samples_add(samples, &sample, is_unchanged);
    if (next_tick_ns >= next_flush_ns) {
        pz_samples_flush(samples, next_tick_ns);
        next_flush_ns = next_tick_ns + 2 * SECOND;
    }
    next_tick_ns += (int64_t)((double)tick_ns * (0.9 + 0.2 * drand48()));
}

static void spend(int64_t ns, struct place place)
{
    clock_ns += ns;
    if (place.waiting) {
        waited_ns += ns;
        waits++;
    }
    for (bool is_first = true; samples && next_tick_ns < clock_ns; is_first = false)
        take_sample(place, place.waiting && !is_first);
}

static int64_t about(double ms) { return (int64_t)(ms * MS * (0.9 + 0.2 * drand48())); }

/* ---- The shop ---- */

static void work(const char *zone, double ms, uint32_t line)
{
    pz_call call = pz_begin(zone);
    spend(about(ms), (struct place){zone, line + (uint32_t)(drand48() * 3), PZ_RUNNING, NULL});
    pz_end(call);
}

static void query(const char *statement, double ms, const char *function, uint32_t line)
{
    PZ_ZONE("query");
    pz_tag_text("statement", statement);
    spend(about(ms), (struct place){function, line, PZ_WAITING_SOCKET, "10.0.0.5:5432"});
}

static void serve(bool is_incident)
{
    static const char *const routes[] = {"/items/{id}", "/search", "/orders", "/account"};
    double draw = drand48();
    int route = (draw > 0.6) + (draw > 0.85) + (draw > 0.97);
    int customer = (int)(drand48() * CUSTOMERS);
    char text[32];

    PZ_ZONE("request");
    pz_tag_text("method", route == 2 ? "POST" : "GET");
    snprintf(text, sizeof text, "%08lx%08lx", lrand48(), lrand48());
    pz_tag_text("id", text);
    snprintf(text, sizeof text, "c%d", customer);
    pz_tag_text("customer", text);
    work("authenticate", 0.5, 10);
    if (route == 0) {
        query("SELECT * FROM items WHERE id = ?", 1.5, "find_item", 21);
        bool is_slow = is_incident && customer == SLOW_CUSTOMER;
        query("SELECT count FROM stock WHERE item = ?", is_slow ? 80 : 1.5, "check_stock", 27);
    } else if (route == 1) {
        query("SELECT * FROM items WHERE name LIKE ?", 3, "search", 33);
    } else if (route == 2) {
        query("INSERT INTO orders VALUES (?)", 3, "place_order", 39);
    } else {
        query("SELECT * FROM customers WHERE id = ?", 3, "find_customer", 45);
    }
    work("render", 1.5, 50);
    pz_tag_text("route", routes[route]);
    pz_tag_int("status", route == 2 ? 201 : 200);
}

static void start_sampling(double rate)
{
    samples = pz_samples_open(
        &(struct pz_sampled_process){.directory = getenv("PERFZONE_OUTPUT"),
                                     .run_id = getenv("PERFZONE_RUN_ID"),
                                     .pid = getpid(),
                                     .own_pid = getpid(),
                                     .start_ns = now_ns(),
                                     .max_bytes = (uint64_t)setting("SCRIPT_MAX_BYTES")});
    pz_samples_note(samples, "rate", getenv("SCRIPT_STACKS"));
    tick_ns = (int64_t)(SECOND / rate);
    next_tick_ns = now_ns() + tick_ns;
}

int main(void)
{
    double interval_ns = SECOND / setting("SCRIPT_RATE");
    double incident_ns = BOOT_NS + setting("SCRIPT_INCIDENT_FROM") * SECOND;
    double incident_end_ns = BOOT_NS + setting("SCRIPT_INCIDENT_TO") * SECOND;
    srand48((long)setting("SCRIPT_SEED"));
    if (setting("SCRIPT_STACKS") > 0)
        start_sampling(setting("SCRIPT_STACKS"));

    long served = 0;
    int64_t arrival_ns = now_ns();
    for (double until; scanf("%lf", &until) == 1;) {
        for (; arrival_ns < BOOT_NS + (int64_t)(until * SECOND); served++) {
            if (arrival_ns > clock_ns)
                spend(arrival_ns - clock_ns, (struct place){"accept", 2, PZ_WAITING_POLL, NULL});
            serve(clock_ns >= incident_ns && clock_ns < incident_end_ns);
            arrival_ns += (int64_t)(-log(1 - drand48()) * interval_ns);
        }
        printf("%ld\n", served);
        fflush(stdout);
    }
    if (samples)
        pz_samples_close(samples, now_ns());
}
