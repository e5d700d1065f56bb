#!/bin/sh
# Makes ./configure from a git checkout. A release tarball has it already.
set -eu
exec autoreconf --install "$(dirname "$0")"
