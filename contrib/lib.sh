# shellcheck shell=bash
# What the scripts that run from a checkout share: installing packages, and building.

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")

step() { printf '\n== %s\n' "$*" >&2; }
die() { echo "${0##*/}: $*" >&2; exit 1; }

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        die "root is needed for: $*"
    fi
}

# Debian starts a package's service when it is installed, and tor's would connect to the public
# network. This runs a command with service starts forbidden, unless the machine has a policy.
without_services() {
    local policy=/usr/sbin/policy-rc.d
    [[ ! -e $policy ]] || { as_root "$@"; return; }
    # shellcheck disable=SC2016 # the inner shell expands these
    as_root sh -c 'trap "rm -f $0" EXIT; trap "exit 1" INT TERM HUP
        printf "#!/bin/sh\nexit 101\n" >"$0" && chmod 755 "$0" && "$@"' "$policy" "$@"
}

# need_packages TASK...: install what contrib/packages lists for these tasks and the machine lacks.
need_packages() {
    local task names name missing=() output
    command -v dpkg-query >/dev/null || die "this needs Debian; elsewhere, install the equivalents of contrib/packages"
    while read -r task names; do
        [[ " $* " == *" $task "* ]] || continue
        for name in $names; do
            [[ $(dpkg-query -Wf '${db:Status-Status}' "$name" 2>/dev/null) == installed* ]] || missing+=("$name")
        done
    done <"$root/contrib/packages"
    ((${#missing[@]})) || return 0
    step "Installing missing packages: ${missing[*]}"
    as_root apt-get update -qq >&2
    output=$(without_services env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" 2>&1 </dev/null) ||
        die "the packages could not be installed:"$'\n'"$(tail -n 20 <<<"$output")"
    [[ " ${missing[*]} " != *' tor '* ]] ||
        echo "tor's system service was not started now, but Debian starts it at boot;" \
            "to prevent that: sudo systemctl disable tor" >&2
}

# build_in DIR [CONFIGURE_ARGUMENT]...: configure, unless that was done the same way, and make.
build_in() {
    local dir=$1 log=$1/build.log
    shift
    step "Building in ${dir#"$root"/}"
    mkdir -p "$dir"
    {
        { [[ -x $root/configure ]] || "$root/autogen.sh"; } &&
            if [[ ! -f $dir/Makefile || $(cat "$dir/arguments") != "$*" ]]; then
                (cd "$dir" && "$root/configure" "$@" && make clean && echo "$*" >arguments)
            fi
    } >"$log" 2>&1 || die "configure failed:"$'\n'"$(tail -n 20 "$log")"
    make_in "$dir"
}

# make_in DIR [MAKE_ARGUMENT]...: a dot for each step, and the end of the log if it fails.
make_in() (
    set -o pipefail
    make -C "$1" -j"$(nproc)" "${@:2}" 2>&1 | tee -a "$1/build.log" |
        while read -r _; do printf . >&2; done ||
        die "make failed:"$'\n'"$(tail -n 40 "$1/build.log")"
    echo >&2
)

# capped COMMAND...: with 1 GiB of data for each process. An allocation past that fails.
capped() (
    ulimit -Sd $((1024 * 1024))
    "$@"
)
