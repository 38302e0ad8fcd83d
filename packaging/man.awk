# Prints one part of a --help text as roff: usage, text, flags, examples or exits.
# The part "commands" is the bare names of the commands that it lists.

function escaped(text) {
	gsub(/\\/, "\\e", text)
	gsub(/-/, "\\-", text)
	gsub(/'/, "\\(aq", text)
	gsub(/`/, "\\(ga", text)
	sub(/^\./, "\\\\&.", text)
	return text
}

# item prints a line whose term is set off from its meaning by two spaces or more.
function item(line) {
	sub(/^ +/, "", line)
	match(line, /  +/)
	print ".TP\n\\fB" escaped(substr(line, 1, RSTART - 1)) "\\fR\n" escaped(substr(line, RSTART + RLENGTH))
}

BEGIN { section = "text" }

/^Exit codes:$/ { section = "exits"; next }
/^Usage:$/ { section = "usage"; described = 1; next }
/^Examples:$/ { section = "examples"; next }
/^Flags:$/ { section = "flags"; next }
/^(Global Flags|Aliases):$/ || /^Use "/ { section = ""; next }
described && /^[^ ].*:$/ { section = "commands"; next }

section != part { next }
/^$/ { paragraph = seen; next }
{ seen++ }

part == "commands" && $1 != "help" { print $1 }
part == "usage" && seen == 1 { sub(/^ +/, ""); sub(/ \[flags\]/, ""); print ".SS \"" escaped($0) "\"" }
part == "exits" || part == "flags" && !/ --help / { item($0) }
part == "text" {
	if (paragraph) print ".PP"
	paragraph = 0
	print escaped($0)
}
part == "examples" { print (seen == 1 ? ".PP\n.EX\n" : "") escaped($0) }

END { if (part == "examples" && seen) print ".EE" }
