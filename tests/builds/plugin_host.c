/* Loads a plug-in that has zones while threads are running, and unloads it before they exit.
 *
 * The program is not linked with perfzone, so the library's thread-local variables come too late
 * for the room that is set aside as a program starts. musl has none to spare for dlopen(). */

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static pthread_barrier_t barrier;
static double (*add)(double, double);

static void *call_plugin(void *unused)
{
    if (add(1.25, 2.5) != 3.75)
        abort();
    return unused;
}

static void *outlive_plugin(void *unused)
{
    pthread_barrier_wait(&barrier); /* It has been loaded. */
    call_plugin(NULL);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier); /* It has been unloaded. */
    return unused;
}

int main(void)
{
    pthread_t older, newer;
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_create(&older, NULL, outlive_plugin, NULL);
    void *plugin = dlopen("./plugin.so", RTLD_NOW);
    if (!plugin) {
        fprintf(stderr, "%s\n", dlerror());
        return 1;
    }
    *(void **)&add = dlsym(plugin, "add");
    pthread_barrier_wait(&barrier);

    pthread_create(&newer, NULL, call_plugin, NULL);
    call_plugin(NULL);
    pthread_join(newer, NULL);
    pthread_barrier_wait(&barrier);

    dlclose(plugin);
    pthread_barrier_wait(&barrier);
    return pthread_join(older, NULL);
}
