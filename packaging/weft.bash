# Completion for bash. Commands, options and choices come from weft's own help.

_weft_help() {
	"${COMP_WORDS[0]}" "$@" --help 2>/dev/null
}

_weft() {
	local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} command=${COMP_WORDS[1]} words='' i
	for ((i = 2; i < COMP_CWORD; i++)); do
		[[ ${COMP_WORDS[i]} == -- ]] || continue
		if declare -F _command_offset >/dev/null; then _command_offset $((i + 1)); fi
		return
	done
	if ((COMP_CWORD == 1)); then
		words=$(_weft_help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p')
	elif [[ $word == -* ]]; then
		words="--help $(_weft_help "$command" | grep -Eo '^ +(-[a-zA-Z],? )?(--[a-z-]+)?' | tr , ' ')"
	elif [[ $previous == -p || $previous == --pid || $command == detach ]]; then
		words=$(cd /proc && echo [0-9]*)
	elif [[ $previous == --* ]]; then
		words=$(_weft_help "$command" | sed -n "s/^ .*$previous [A-Z]*  .*: \([a-z0-9, ]*\) or \([a-z]*\)$/\1 \2/p" | tr -d ,)
	fi
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}

complete -o default -F _weft weft
