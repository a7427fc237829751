#!/bin/bash
# Reformat the C, Perl and Python sources in place.
#
# Usage: format.sh [FILE...]

source "$(dirname "$0")/lib.sh"
source "$scripts/files.sh"

cd "$checkout"
"$scripts/deps.sh" lint
classify_files "$@"

((${#c_files[@]} == 0)) || clang-format -i "${c_files[@]}"
((${#perl_files[@]} == 0)) ||
	perltidy --profile=.perltidyrc --backup-and-modify-in-place --backup-file-extension=/ \
		--standard-error-output "${perl_files[@]}"
if ((${#python_files[@]} > 0)); then
	use_python_tools
	ruff check --quiet --select I --fix "${python_files[@]}"
	ruff format --quiet "${python_files[@]}"
fi
