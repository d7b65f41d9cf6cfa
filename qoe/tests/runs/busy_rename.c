/* Preloaded, this stands in for BeeGFS, which moves no open file to another folder. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_open(const char *path) {
    struct stat file, held;
    if (lstat(path, &file) != 0 || !S_ISREG(file.st_mode)) return 0;
    for (int descriptor = 0; descriptor < 256; descriptor++) {
        if (fstat(descriptor, &held) == 0 && held.st_dev == file.st_dev && held.st_ino == file.st_ino) return 1;
    }
    return 0;
}

int rename(const char *from, const char *to) {
    char *old_path = strdupa(from), *new_path = strdupa(to);
    if (strcmp(dirname(old_path), dirname(new_path)) != 0 && is_open(from)) {
        errno = EBUSY;
        return -1;
    }
    return syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0);
}
