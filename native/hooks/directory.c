/* Removes a directory of files. See directory.h. */
#include "hooks/directory.h"

#include <dirent.h>
#include <unistd.h>

void pz_remove_directory(const char *directory)
{
    DIR *listing = opendir(directory);
    if (listing) {
        for (struct dirent *entry = readdir(listing); entry; entry = readdir(listing))
            unlinkat(dirfd(listing), entry->d_name, 0);
        closedir(listing);
    }
    rmdir(directory);
}
