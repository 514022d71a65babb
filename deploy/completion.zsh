#compdef simmer
# Flags and subcommands come from the help, so they are those of the installed program.
local -a choices
local help=$($words[1] --help 2>/dev/null)
if [[ $words[CURRENT] == -* ]]; then
	choices=(${(f)"$(print -r -- $help | grep '^  -' | tr -s ', ' '\n' | grep '^-')"})
elif ((CURRENT == 2)); then
	choices=(${(f)"$(print -r -- $help | sed -n 's/^  simmer \([a-z][a-z]*\) .*/\1/p')"})
fi
compadd -a choices || _files
