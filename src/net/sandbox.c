#include "net/sandbox.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/log.h"
#include "base/mem.h"

void omq_sandbox_hide_memory(void) {
    bool hidden = setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0;
#ifndef OMQ_SANITIZED /* the leak checker traces the process at exit */
    /* The limit alone does not stop a dump that is piped to a crash reporter. */
    hidden &= prctl(PR_SET_DUMPABLE, 0L, 0L, 0L, 0L) == 0;
#endif
    if (!hidden)
        omq_log(OMQ_LOG_WARN, "cannot turn core dumps off: %s", strerror(errno));
}

#if defined(HAVE_SECCOMP) && !defined(OMQ_SANITIZED)
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>

/* By name, because each architecture has only some of them. */
/* clang-format off */
static const char *const allowed[] = {
    /* memory */
    "brk", "madvise", "mremap", "msync", "munmap",
    /* descriptors */
    "close", "dup", "dup2", "dup3", "eventfd2", "fcntl", "fcntl64", "pipe", "pipe2", "pread64",
    "pwrite64", "read", "readv", "write", "writev",
    /* files */
    "_llseek", "access", "chmod", "faccessat", "faccessat2", "fallocate", "fchmod", "fchmodat",
    "fchown", "fchown32", "fdatasync", "flock", "fstat", "fstat64", "fstatat64", "fstatfs", "fsync",
    "ftruncate", "ftruncate64", "getcwd", "getdents64", "lseek", "lstat", "lstat64", "mkdir",
    "mkdirat", "newfstatat", "open", "openat", "readlink", "readlinkat", "rename", "renameat",
    "renameat2", "rmdir", "stat", "stat64", "statfs", "statx", "umask", "unlink", "unlinkat",
    /* sockets */
    "accept", "accept4", "bind", "connect", "getpeername", "getsockname", "getsockopt", "listen",
    "recv", "recvfrom", "recvmsg", "send", "sendmmsg", "sendmsg", "sendto", "setsockopt",
    "shutdown", "socketpair",
    /* waiting and time */
    "_newselect", "clock_getres", "clock_gettime", "clock_gettime64", "clock_nanosleep",
    "clock_nanosleep_time64", "epoll_create1", "epoll_ctl", "epoll_pwait", "epoll_pwait2",
    "epoll_wait", "futex", "futex_time64", "gettimeofday", "nanosleep", "poll", "ppoll",
    "ppoll_time64", "pselect6", "restart_syscall", "select", "time", "timerfd_create",
    "timerfd_settime", "timerfd_settime64",
    /* threads, signals, and ending a launched tor */
    "exit", "exit_group", "kill", "rseq", "rt_sigaction", "rt_sigprocmask", "rt_sigreturn",
    "sched_getaffinity", "sched_yield", "set_robust_list", "sigaltstack", "sigreturn", "tgkill",
    "wait4",
    /* facts about this process */
    "getegid", "getegid32", "geteuid", "geteuid32", "getgid", "getgid32", "getpid", "getrandom",
    "getrusage", "gettid", "getuid", "getuid32", "prlimit64", "sysinfo", "uname",
};
/* clang-format on */

/* No memory is writable and executable at once, or becomes executable later. This is done here and
 * not by the systemd units, whose rule a launched tor would inherit: tor compiles its proof of work
 * to machine code. */
static int add_memory_rules(scmp_filter_ctx filter) {
    static const struct {
        int call;
        unsigned without;
    } rules[] = {
        {SCMP_SYS(mmap), PROT_EXEC},     {SCMP_SYS(mmap), PROT_WRITE},
        {SCMP_SYS(mmap2), PROT_EXEC},    {SCMP_SYS(mmap2), PROT_WRITE},
        {SCMP_SYS(mprotect), PROT_EXEC},
    };
    int failed = 0;
    for (size_t i = 0; i < OMQ_COUNT(rules) && !failed; i++)
        failed = seccomp_rule_add(filter, SCMP_ACT_ALLOW, rules[i].call, 1,
                                  SCMP_A2_32(SCMP_CMP_MASKED_EQ, rules[i].without, 0));
    return failed;
}

static int add_rules(scmp_filter_ctx filter) {
    static const unsigned families[] = {AF_UNIX, AF_INET, AF_INET6};
    static const unsigned requests[] = {FIONREAD, FIONBIO, TCGETS};
    int failed = seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, 1);
    for (size_t i = 0; i < OMQ_COUNT(allowed) && !failed; i++) {
        int call = seccomp_syscall_resolve_name(allowed[i]);
        if (call != __NR_SCMP_ERROR)
            failed = seccomp_rule_add(filter, SCMP_ACT_ALLOW, call, 0);
    }
    for (size_t i = 0; i < OMQ_COUNT(families) && !failed; i++)
        failed = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 1,
                                  SCMP_A0_32(SCMP_CMP_EQ, families[i]));
    for (size_t i = 0; i < OMQ_COUNT(requests) && !failed; i++)
        failed = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(ioctl), 1,
                                  SCMP_A1_32(SCMP_CMP_EQ, requests[i]));
    /* Threads, but no processes. A filter cannot read clone3's flags, so libc must fall back. */
    if (!failed)
        failed = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(clone), 1,
                                  SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD));
    return failed ? failed : add_memory_rules(filter);
}

/* Any other call fails as if the kernel lacked it, which libraries know how to survive. */
void omq_sandbox_enter(void) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    int failed = filter ? add_rules(filter) : -ENOMEM;
    if (!failed)
        failed = seccomp_load(filter);
    if (failed)
        omq_log(OMQ_LOG_WARN, "running without a system call filter: %s", strerror(-failed));
    seccomp_release(filter);
}
#else
void omq_sandbox_enter(void) {
    omq_log(OMQ_LOG_INFO, "running without a system call filter, which this build lacks");
}
#endif
