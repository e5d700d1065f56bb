#include "proxy/gateway/home.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/file.h"

/* The XDG rules: a relative path in a variable is ignored. */
static char *xdg_dir(const char *variable, const char *fallback) {
    const char *base = getenv(variable), *user = getenv("HOME");
    if (base && base[0] == '/')
        return omq_format("%s/onionmq", base);
    return user && *user ? omq_format("%s/%s/onionmq", user, fallback) : NULL;
}

enum omq_err omq_home_open(struct omq_home *home, const char *dir, struct omq_diag *diag) {
    *home = (struct omq_home){0};
    if (dir && !*dir)
        return OMQ_FAIL(diag, OMQ_ERR_USAGE, "name a directory", "--dir is empty");
    if (!dir)
        dir = getenv("ONIONMQ_DIR");
    bool named = dir && *dir;
    char *config_dir = named ? omq_strdup(dir) : xdg_dir("XDG_CONFIG_HOME", ".config");
    home->dir = named ? omq_strdup(dir) : xdg_dir("XDG_STATE_HOME", ".local/state");
    if (config_dir)
        home->config = omq_format("%s/onionmq.conf", config_dir);
    free(config_dir);
    if (!home->dir || !home->config)
        return OMQ_FAIL(diag, OMQ_ERR_CONFIG, "give --dir DIR", "$HOME is not set");
    return OMQ_OK;
}

void omq_home_close(struct omq_home *home) {
    free(home->dir);
    free(home->config);
    *home = (struct omq_home){0};
}

char *omq_home_path(const struct omq_home *home, const char *name) {
    return omq_format("%s/%s", home->dir, name);
}

char *omq_home_space_path(const struct omq_home *home, const char *alias, const char *name) {
    return omq_format("%s/spaces/%s%s%s", home->dir, alias, *name ? "/" : "", name);
}

enum omq_err omq_home_lock(const struct omq_home *home, int *fd, struct omq_diag *diag) {
    char *path = omq_home_path(home, "lock");
    enum omq_err err = omq_file_make_dir(home->dir, diag);
    if (!err)
        err = omq_file_lock(path, fd, diag);
    free(path);
    if (err == OMQ_ERR_EXISTS)
        return OMQ_FAIL(diag, err, "see 'onionmq status'; stop that one, or give another --dir",
                        "a gateway is already running in %s", home->dir);
    return err;
}

enum omq_err omq_home_exclude(const struct omq_home *home, bool wait, int *fd,
                              struct omq_diag *diag) {
    *fd = open(home->dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*fd >= 0 && flock(*fd, wait ? LOCK_EX : LOCK_EX | LOCK_NB) == 0)
        return OMQ_OK;
    enum omq_err err = OMQ_FAIL(diag, OMQ_ERR_IO, "check --dir, and run this as the gateway's user",
                                "cannot lock %s: %s", home->dir, strerror(errno));
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    return err;
}

enum omq_err omq_home_load_passwords(const struct omq_home *home, struct omq_passwords *passwords,
                                     struct omq_diag *diag) {
    struct omq_buf stored = {0};
    char *path = omq_home_path(home, "passwords");
    enum omq_err err = omq_file_read_secret(path, OMQ_MIB, &stored, diag);
    if (!err)
        err = omq_passwords_read(passwords, omq_buf_view(&stored), path, diag);
    if (err == OMQ_ERR_NOT_FOUND) {
        for (const char *user; (user = omq_passwords_user(passwords, 0));)
            omq_passwords_remove(passwords, user);
        err = OMQ_OK;
    }
    omq_buf_free(&stored);
    free(path);
    return err;
}
