# Usage: awk -f size_checks.awk tenslet_sizes.h tenslet.h
#
# For each size macro that a query lists with @see, prints a statement of sizes.c that compares the two.
# Their arguments are the variables there that have the names of their parameters.

function get_parameters(text) {
    sub(/^[^(]*\(/, "", text)
    sub(/\).*/, "", text)
    gsub(/(const )?(size_t|uint32_t) \*?/, "", text)
    gsub(/  +/, " ", text)
    return text
}

/^#define TLET_[A-Z0-9_]*(WORK|LEN)\(/ {
    name = $2
    sub(/\(.*/, "", name)
    macro_parameters[name] = get_parameters($0)
}

/^ \* @see / { listed[++listed_count] = $3 }

/^ \* .*order \+ 1/ { has_bond_ranks = 1 }

/^\/\*\*/ { has_bond_ranks = 0 }

/^size_t tlet_/ {
    declaration = $0
    while (declaration !~ /;/ && (getline line) > 0) declaration = declaration line
    query = $2
    sub(/\(.*/, "", query)
    arguments = get_parameters(declaration)
    if (has_bond_ranks) sub(/max_rank|ranks/, "bond_ranks", arguments)
    for (i = 1; i <= listed_count; i++) {
        name = listed[i]
        is_listed[name] = 1
        # A digit before the suffix is the highest order that the macro supports.
        max_order = match(name, /[0-9]_[A-Z]+$/) ? substr(name, RSTART, 1) : 4
        flags = name ~ /SMALL/ ? "TLET_SMALL_WORKSPACE" : 0
        query_arguments = arguments
        sub(/flags/, flags, query_arguments)
        printf "COMPARE(%d, %s, (%s), %s(%s));\n", max_order, name, macro_parameters[name], query, query_arguments
    }
    listed_count = 0
}

END {
    for (name in macro_parameters) if (!is_listed[name]) print "#error no query lists " name
}
