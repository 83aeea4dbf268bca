/* What a process runs on, in words, so that a comparison can tell when two runs are not alike. */
#ifndef PZ_MACHINE_H
#define PZ_MACHINE_H

/* What cannot be found is empty. */
struct pz_machine {
    char processor[96]; /* with the number of CPUs that the process may use */
    char kernel[96];
    char python[32];
};

struct pz_machine pz_find_machine(void);

#endif
