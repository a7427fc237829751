#!/bin/bash
# Let one server use the extensions, languages and dictionaries that are installed
# for another of the same major.  They are linked, so package upgrades reach both.
#
# Usage: link-extensions.sh FROM-PG_CONFIG TO-PG_CONFIG

source "$(dirname "$0")/lib.sh"

linked=0
for kind in --pkglibdir --sharedir; do
	from=$("$1" "$kind") to=$("$2" "$kind")
	[[ -d $from ]] ||
		die "\"$from\" does not exist" "Set PG_LIKE to the pg_config of a server that is installed here."
	find "$to" -xtype l -lname '/*' -delete

	# The JIT and the build files belong to the very server that they came with.
	while IFS= read -r -d '' file; do
		[[ ! -e $to/$file && -e $from/$file ]] || continue
		mkdir -p "$to/$(dirname "$file")"
		ln --symbolic "$from/$file" "$to/$file"
		((++linked))
	done < <(find "$from" -mindepth 1 \( -name bitcode -o -name pgxs -o -name man -o -name timezone \
		-o -name 'llvmjit*' -o -name '*nvwal*' -o -name '*.a' \) -prune -o ! -type d -printf '%P\0')
done
say "Linked $linked more files of the extensions that are installed for $("$1" --bindir)"
