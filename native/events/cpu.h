/* Which CPU this is, as far as the names of its events depend on that. */
#ifndef PZ_EVENTS_CPU_H
#define PZ_EVENTS_CPU_H

/* These are bits, as several vendors may have an event of one name. */
enum pz_vendor { PZ_OTHER_VENDOR = 0, PZ_INTEL = 1, PZ_AMD = 2, PZ_ARM = 4 };

struct pz_cpu {
    enum pz_vendor vendor;
    int zen;       /* its generation, if it is a Zen that the table has, and otherwise 0 */
    char name[48]; /* for messages */
};

/* As in perf, PERF_CPUID can name another CPU, in the form AuthenticAMD-25-11-1. */
struct pz_cpu pz_this_cpu(void);

#endif
