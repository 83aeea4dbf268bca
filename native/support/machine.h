/* What a process runs on, in words, so that a comparison can tell when two runs are not alike. */
#ifndef PZ_MACHINE_H
#define PZ_MACHINE_H

/* The kernel gives each start of the machine an id, which is text. */
#define PZ_BOOT_ID_PATH "/proc/sys/kernel/random/boot_id"
enum { PZ_BOOT_ID_BYTES = 40 };

/* What cannot be found is empty. */
struct pz_machine {
    char processor[96]; /* with the number of CPUs that the process may use */
    char kernel[96];
    char python[32];
};

struct pz_machine pz_find_machine(void);

#endif
