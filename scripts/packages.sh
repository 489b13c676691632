# shellcheck shell=bash
# Sourced by `run` and `tests/run`: finds out which Debian or Ubuntu packages are lacking, and installs those alone.

lacking=()

# need PROGRAM PACKAGE...: the packages are wanted unless PROGRAM, a name or a path pattern, is there already.
need() {
    if ! command -v "$1" >/dev/null && ! compgen -G "$1" | grep -q '^/'; then
        lacking+=("${@:2}")
    fi
}

install_lacking() {
    ((${#lacking[@]})) || return 0
    if ! command -v apt-get >/dev/null; then
        echo "Please install these, or their equivalents, and try again: ${lacking[*]}" >&2
        return 1
    fi
    echo "Installing ${lacking[*]}" >&2
    local sudo=()
    ((EUID == 0)) || sudo=(sudo)
    "${sudo[@]}" bash -euc "$(declare -f install_without_services); install_without_services \"\$@\"" - "${lacking[@]}" >&2
    lacking=()
}

# Debian starts a server as soon as it is installed, and at every boot. The tests start their own.
install_without_services() {
    export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
    if [[ ! -e /usr/sbin/policy-rc.d ]]; then
        trap 'rm -f /usr/sbin/policy-rc.d' EXIT
        printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
        chmod +x /usr/sbin/policy-rc.d
    fi
    local before service
    before=$(echo /etc/init.d/*)
    apt-get -qq update || echo "Some package lists could not be updated; trying with those at hand."
    apt-get -qq -o DPkg::Lock::Timeout=300 install --yes --no-install-recommends "$@"
    for service in /etc/init.d/*; do
        if [[ -e $service && " $before " != *" $service "* ]]; then
            update-rc.d "${service##*/}" disable || echo "Could not keep ${service##*/} from starting at boot."
        fi
    done
}

if ! command -v cargo >/dev/null; then
    echo "Rust is needed, and cargo is not on the PATH. See https://rustup.rs" >&2
    exit 1
fi

# What the build needs.
need cc build-essential
need c++ build-essential
need make build-essential
need cmake cmake
