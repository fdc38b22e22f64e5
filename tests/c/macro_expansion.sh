# Checks that no public size macro expands to more than 20,000 bytes, with arguments of three characters.
set -eu

include=$(dirname "$0")/../../include
{
    echo '#include "tenslet_sizes.h"'
    sed -n -E 's/^#define (TLET_[A-Z0-9_]*(WORK|LEN))(\([^)]*\)).*/"\1" \1\3/p' "$include/tenslet_sizes.h" |
        sed -E 's/[a-z][a-z_]*/100/g'
} | ${CC:-cc} -E -P -I"$include" - | awk '
    NF > 0 { count++ }
    length($0) > largest { largest = length($0) }
    length($0) > 20000 { print $1 " expands to " length($0) " bytes"; has_failed = 1 }
    END { print count " macros, of at most " largest " bytes"; exit has_failed || count == 0 }'
