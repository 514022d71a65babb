# Flags and subcommands come from the help, so they are those of the installed program.
function __simmer_choices
    set -l words (commandline -opc)
    set -l help ($words[1] --help 2>/dev/null)
    if string match -q -- '-*' (commandline -ct)
        string match -- '  -*' $help | string match -rag -- ' (-[^ ,]+)'
    else if test (count $words) = 1
        string match -rg -- '^  simmer ([a-z]+) ' $help
    end
end

complete -c simmer -a '(__simmer_choices)'
