# shellcheck shell=bash
# Bash completion for onionmq, onionmqd and onionmq-lab. It reads each program's own --help.

_onionmq() {
    local program=$1 current=$2 previous=$3 commands command='' help words='' word i
    local typed=() dir=()
    commands=$("$program" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z][-a-z0-9]*\( [a-z][-a-z0-9]*\)\?\).*/\1/p')
    for ((i = 1; i < COMP_CWORD; i++)); do
        word=${COMP_WORDS[i]}
        if [[ $word == --dir ]]; then
            [[ ${COMP_WORDS[i + 1]} != = ]] || ((++i))
            word=${COMP_WORDS[++i]}
            dir=(--dir "${word/#\~/$HOME}")
        elif grep -qF -- "|${command:+$command }$word " <<<"|${commands//$'\n'/ |} "; then
            command=${command:+$command }$word
        elif [[ $command && $word != -* ]]; then
            typed+=("$word")
        fi
    done
    # shellcheck disable=SC2086 # a command may be two words
    help=$("$program" $command --help)

    if [[ $previous == --* ]] && grep -q -- " $previous [A-Z]" <<<"$help"; then
        : # its value: the shell offers file names
    elif [[ $current == -* ]]; then
        words=$(sed -n '/^Options:/,$s/^  .... *\(--[-a-z0-9]*\).*/\1/p' <<<"$help")
    elif ((${#typed[@]} > 0)); then
        :
    elif [[ $command != 'space new' && $command != join &&
        $help =~ ^'Usage: onionmq '[a-z\ ]+(NAME|SPACE) ]]; then
        words=$("$program" "${dir[@]}" space list 2>/dev/null | cut -d ' ' -f 1)
    else
        words=$(sed -n "s/^${command:+$command }\([^ ]*\).*/\1/p" <<<"$commands" | sort -u)
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _onionmq onionmq onionmqd onionmq-lab
