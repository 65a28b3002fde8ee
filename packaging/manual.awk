# Turns the output of --help into a manual page. The variables `name` and `version` go into its title.

function escaped(text) {
	gsub(/\\/, "\\e", text)
	gsub(/-/, "\\-", text)
	gsub(/'/, "\\(aq", text)
	return "\\&" text
}

function section(title) {
	if (title != current)
		print ".SH " (current = title)
}

NR == 1 {
	print ".TH " toupper(name) " 1 \"\" \"" version "\""
	section("NAME")
	sub(/^weft /, "")
	sub(/\.$/, "")
	print escaped(name " - " tolower(substr($0, 1, 1)) substr($0, 2))
	next
}

/^$/ || /COMMAND --help/ {
	next
}

/^Usage: / || /^ +weft / || /^Example: / {
	section(/^Example/ ? "EXAMPLE" : "SYNOPSIS")
	sub(/^(Usage:|Example:)? +/, "")
	print escaped($0) "\n.br"
	next
}

/^Commands:/ {
	section("COMMANDS")
	next
}

/^ +-/ || current == "COMMANDS" {
	section(current == "COMMANDS" ? current : "OPTIONS")
	sub(/^ +/, "")
	match($0, /  +/)
	print ".TP\n\\fB" escaped(substr($0, 1, RSTART - 1)) "\\fR\n" escaped(substr($0, RSTART + RLENGTH))
	next
}

{
	section("DESCRIPTION")
	print (/^ / ? ".br\n" : ".PP\n") escaped($0)
}
