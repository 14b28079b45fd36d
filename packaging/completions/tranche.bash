# shellcheck shell=bash
_tranche() {
  mapfile -t COMPREPLY < <("$1" __complete "${COMP_WORDS[@]:1:COMP_CWORD}")
}
complete -o default -F _tranche tranche
